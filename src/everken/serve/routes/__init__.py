"""The API, under /v1. Labels travel in bodies and queries, since they may hold slashes."""

from everken.serve.routes import asking, changing, inbox, listing, page, public, tuning

ROUTERS = [module.router for module in (asking, changing, listing, inbox, page, tuning)]
PUBLIC_ROUTERS = [public.router]
"""A public server has these instead, so a new route is private unless it is put there."""

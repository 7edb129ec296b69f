"""The API, under /v1. Labels travel in bodies and queries, since they may hold slashes."""

from everken.serve.routes import (
    asking,
    changing,
    inbox,
    listing,
    page,
    public,
    quality,
    team,
    tuning,
    uploads,
)

_PRIVATE = (asking, changing, uploads, listing, quality, tuning, inbox, team, page)
ROUTERS = [module.router for module in _PRIVATE]
PUBLIC_ROUTERS = [public.router]
"""A public server has these instead, so a new route is private unless it is put there."""

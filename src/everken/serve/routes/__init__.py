"""The API, under /v1. Labels travel in bodies and queries, since they may hold slashes."""

from everken.serve.routes import asking, changing, inbox, listing, page

ROUTERS = [module.router for module in (asking, changing, listing, inbox, page)]

"""The dashboard. The server folds events and asks the router; the pages under `static/` only draw."""

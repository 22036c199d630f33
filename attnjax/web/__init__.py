"""The local page: routes, its template and its static files."""

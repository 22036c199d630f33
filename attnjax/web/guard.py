"""Lets in only the browser that was given the link."""

import re
import secrets

from flask import Flask, Response, abort, request

# Any port, since an SSH tunnel may have another at its near end.
_LOCAL = re.compile(r"(?:127\.0\.0\.1|localhost)(?::\d+)?")
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self' blob: data:; connect-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'",
    "Cache-Control": "no-store",  # Or patients' images would stay in the browser's cache.
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def protect(app: Flask, token: str) -> None:
    def is_token(text: str) -> bool:
        return secrets.compare_digest(text.encode(errors="replace"), token.encode())

    @app.before_request
    def refuse_strangers() -> None:
        host = request.headers.get("Host", "")
        if not _LOCAL.fullmatch(host):
            abort(403, "This page is served only as 127.0.0.1.")
        is_foreign = request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site")
        is_link = request.path == "/" and request.headers.get("Sec-Fetch-Dest") == "document"
        if request.headers.get("Origin") not in (None, f"http://{host}") or (
            is_foreign and not is_link
        ):
            abort(403, "Other sites may not use this page.")
        if not any(map(is_token, (request.args.get("token", ""), _cookie()))):
            abort(403, "Open the whole link that attnjax serve printed. Each start has a new one.")

    @app.after_request
    def secure(response: Response) -> Response:
        response.headers.update(_HEADERS)
        if response.status_code != 403 and is_token(request.args.get("token", "")):
            response.set_cookie(_cookie_name(), token, httponly=True, samesite="Strict")
        return response


def _cookie() -> str:
    return request.cookies.get(_cookie_name(), "")


def _cookie_name() -> str:
    """Browsers share cookies between ports, and two servers must not replace each other's."""
    return f"attnjax-{request.host.partition(':')[2]}"

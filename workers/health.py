"""A container's health check, for an image without curl: `python -m workers.health URL`."""

import sys
import urllib.error
import urllib.request

if __name__ == "__main__":
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        direct.open(sys.argv[1], timeout=8).close()
    except urllib.error.HTTPError as refusal:
        sys.exit(f"{sys.argv[1]}: {refusal.code} {refusal.read().decode(errors='replace')}")
    except OSError as error:
        sys.exit(f"{sys.argv[1]}: {error}")

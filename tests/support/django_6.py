"""An environment with Django 6, which needs a newer Python than the oldest that we support."""

from tests.support.programs import ROOT, TOOLS, install_if_allowed

DJANGO_6 = TOOLS / "apart" / "django-6"


def find_django_6() -> str:
    """Its Python."""
    if not (DJANGO_6 / "installed").exists():
        install_if_allowed("install_django")
    mend = f"run `.venv/bin/python -m scripts.install_django` in {ROOT}"
    assert (DJANGO_6 / "installed").exists(), f"This test needs Django 6: {mend}."
    return str(DJANGO_6 / "bin" / "python")

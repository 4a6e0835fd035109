import json
import os

import django

SECRET_KEY = "only for tests"
ALLOWED_HOSTS = ["testserver"]
ROOT_URLCONF = "mysite.urls"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
INSTALLED_APPS = ["dispatcher.django", "shop"]
DATABASES = {"default": json.loads(os.environ["SHOP_DATABASE"])}
DISPATCHER_APP = "mysite.dispatch:app"

if django.VERSION >= (6,):
    INSTALLED_APPS += ["reports"]
    TASKS = {
        "default": {"BACKEND": "dispatcher.django.Backend", "QUEUES": ["default", "slow"]},
        "patient": {
            "BACKEND": "dispatcher.django.Backend",
            "OPTIONS": {"retries": 1, "backoff": "1m"},
        },
        "immediate": {"BACKEND": "django.tasks.backends.immediate.ImmediateBackend"},
    }

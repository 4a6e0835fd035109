from django.db import models


class Order(models.Model):
    item = models.TextField()
    confirmed_by = models.TextField(default="")

from django.db import transaction
from django.http import HttpResponse

from dispatcher.django import enqueue_on_commit
from shop.models import Order
from shop.tasks import CONFIRMERS, confirm


@transaction.atomic
def place_order(request):
    order = Order.objects.create(item=request.POST["item"])
    enqueue_on_commit(CONFIRMERS[request.POST.get("by", "confirm")], order.pk)
    if order.item == "sold out":
        transaction.set_rollback(True)
        return HttpResponse(status=409)
    return HttpResponse(order.pk, status=201)


@transaction.atomic
def place_carelessly(request):
    order = Order.objects.create(item=request.POST["item"])
    transaction.on_commit(lambda: confirm.enqueue(order.pk))
    return HttpResponse(order.pk, status=201)

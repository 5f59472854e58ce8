from django.db.models import QuerySet

from registry.models import Offer, UpstreamSecret
from registry.selectors.secrets import decrypt

Secrets = dict[tuple[str, str], dict[str, str]]


def upstream_secrets() -> Secrets:
    """The values of every upstream's references, by its name and origin."""
    rows = UpstreamSecret.objects.values_list("upstream_id", "origin", "ciphertext")
    return {(name, origin): decrypt(ciphertext) for name, origin, ciphertext in rows}


def inbox(*, dismissed: bool = False) -> QuerySet[Offer]:
    """Upstream changes that wait for a decision, or those that were dismissed."""
    return Offer.objects.exclude(change="").filter(dismissed=dismissed).order_by("key")

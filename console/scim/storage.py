"""People and the provider's groups, as the resources that scim2-server reads and writes."""

import json
from collections.abc import Iterator
from typing import Any

import scim2_models as scim
from django.contrib.auth.models import User
from django.db.models import Q, QuerySet
from scim2_models.path.expressions import Comparison, FilterNode, LogicalExpr, ValuePath
from scim2_server.storage import ScimStorage, SearchPage

from console.scim.resources import Group, Person
from registry.models import ScimGroup
from registry.policy.text.jsontext import dumps, storable
from registry.selectors.identity.provisioning import directory, known_as, name_key, named, scim_url
from registry.services.access import Actor
from registry.services.identity import provisioning

Resource = scim.Resource[Any]


class Storage(ScimStorage):
    def __init__(self, actor: Actor) -> None:
        self._actor = actor

    def get(self, resource_type: scim.ResourceType, resource_id: str, *, response_parameters: Any = None) -> Resource:
        return _resource(_row(resource_type, resource_id), response_parameters)

    def search(
        self, resource_types: list[scim.ResourceType], search_request: scim.SearchRequest[Any], *, position: Any = None
    ) -> SearchPage:
        wanted, start, count = search_request.filter, search_request.start_index_0 or 0, search_request.count or 0
        total, page = 0, list[Resource]()
        for kind in resource_types:
            skipped, room = max(0, start - total), count - len(page)
            if wanted is None:
                size = _rows(kind).count()
                page += [_resource(it, search_request) for it in _rows(kind)[min(skipped, size) :][:room]]
            else:
                shown = None if "members" in wanted.lower() else search_request
                rows = _rows(kind).filter(*_narrowing(kind, wanted.ast)).iterator(200)
                found = [it for row in rows if wanted.match(it := _resource(row, shown))]
                size, page = len(found), page + found[skipped:][:room]
            total += size
        return SearchPage(total, page)

    def create(self, resource_type: scim.ResourceType, resource: Resource) -> Resource:
        if isinstance(resource, Group):
            return self._save_group(ScimGroup(), resource)
        assert isinstance(resource, Person)
        resource.active = resource.active is not False
        return self.get(
            resource_type, str(provisioning.provision_user(actor=self._actor, profile=_profile(resource)).pk)
        )

    def update(
        self, resource_type: scim.ResourceType, resource: Resource, *, expected_version: str | None = None
    ) -> Resource:
        row = _row(resource_type, str(resource.id))
        if isinstance(resource, Group):
            return self._save_group(row, resource)
        provisioning.update_user(actor=self._actor, user=row, profile=_profile(resource))
        return self.get(resource_type, str(row.pk))

    def delete(
        self, resource_type: scim.ResourceType, resource_id: str, *, expected_version: str | None = None
    ) -> None:
        if isinstance(row := _row(resource_type, resource_id), User):
            provisioning.remove_user(actor=self._actor, user=row)
        else:
            provisioning.delete_group(actor=self._actor, group=row)

    def _save_group(self, row: ScimGroup, group: Group) -> Resource:
        members = {}
        for member in group.members or ():
            if not (pk := _number(member.value)) or (member.type or "").lower() == "group":
                raise scim.InvalidValueException(detail=f"{member.value!r} is no user's id. Groups cannot be nested.")
            members[pk] = member.display or ""
        names = {"name": group.display_name or "", "external_id": group.external_id or ""}
        return _resource(provisioning.save_group(actor=self._actor, group=row, members=members, **names))


def group_id(pk: int) -> str:
    """Ids are unique across both kinds of resource."""
    return f"g{pk}"


def _number(text: str | None, prefix: str = "") -> int:
    digits = text.removeprefix(prefix) if text and text.startswith(prefix) else ""
    return int(digits) if digits.isascii() and digits.isdigit() and len(digits) < 10 else 0


def _rows(kind: scim.ResourceType) -> QuerySet[Any]:
    if kind.name == "Group":
        return ScimGroup.objects.order_by("pk")
    people = directory().select_related("scim").prefetch_related("scim_memberships__group", "socialaccount_set")
    return people.order_by("pk")


def _row(kind: scim.ResourceType, resource_id: str) -> Any:
    if row := _rows(kind).filter(pk=_number(resource_id, "g" if kind.name == "Group" else "")).first():
        return row
    raise scim.NotFoundException(detail=f"There is no {str(kind.name).lower()} {storable(resource_id, 80)!r}.")


def _narrowing(kind: scim.ResourceType, node: FilterNode) -> Iterator[Q]:
    """What the database can test of a filter, so that a provider's look-ups do not read everybody."""
    if isinstance(node, LogicalExpr) and node.op == "and":
        for term in node.terms:
            yield from _narrowing(kind, term)
    elif isinstance(node, ValuePath) and node.attr_path.attr.lower() == "emails":
        for term in getattr(node.val_filter, "terms", ()) if getattr(node.val_filter, "op", "") == "and" else ():
            if isinstance(term, Comparison) and str(term.attr_path).lower() == "value":
                yield from _equal(kind, "emails", term)
    elif isinstance(node, Comparison):
        yield from _equal(kind, node.attr_path.attr.lower(), node)


def _equal(kind: scim.ResourceType, attribute: str, test: Comparison) -> Iterator[Q]:
    if test.op != "eq" or not isinstance(test.value, str):
        return
    value = storable(test.value)
    if kind.name == "Group":
        tests = {"displayname": Q(name_key=name_key(value)), "externalid": Q(external_id=value)}
        tests["id"] = Q(pk=_number(value, "g"))
    else:
        tests = {"username": named(value), "externalid": Q(scim__external_id=value), "id": Q(pk=_number(value))}
        if value.isascii():
            tests["emails"] = Q(scim__attributes__icontains=dumps(value)) | Q(scim=None) | Q(scim__attributes="{}")
    if attribute in tests:
        yield tests[attribute]


def _resource(row: User | ScimGroup, parameters: Any = None) -> Resource:
    return _person(row) if isinstance(row, User) else _group(row, parameters)


def _person(user: Any) -> Resource:
    known = getattr(user, "scim", None)
    user_name, email = known_as(user)
    stored = json.loads(known.attributes if known else "{}") or {
        "userName": user_name,
        "emails": [{"value": email, "type": "work", "primary": True}] if email else None,
        "active": True,
    }
    groups = [(group_id(it.group_id), it.group.name) for it in user.scim_memberships.all()]
    modified = known.modified_at if known else user.date_joined
    person: Resource = Person.model_validate(
        {
            **stored,
            "id": str(user.pk),
            # An admin may have changed it in the console. A provider that has unassigned it is not shown it.
            "active": user.is_active if "active" in stored else None,
            "groups": [{"value": pk, "display": name, "$ref": f"{scim_url()}/Groups/{pk}"} for pk, name in groups]
            or None,
            "meta": {"resourceType": "User", "created": user.date_joined, "lastModified": modified},
        }
    )
    return person


def _group(group: ScimGroup, parameters: Any) -> Resource:
    is_left_out = any(str(it).lower() == "members" for it in getattr(parameters, "excluded_attributes", None) or ())
    rows = () if is_left_out else group.members.order_by("pk").values_list("user", "display")
    members = [
        {"value": str(pk), "$ref": f"{scim_url()}/Users/{pk}", "type": "User", "display": name or None}
        for pk, name in rows
    ]
    return Group.model_validate(
        {
            "id": group_id(group.pk),
            "displayName": group.name,
            "externalId": group.external_id or None,
            "members": members or None,
            "meta": {"resourceType": "Group", "created": group.created_at, "lastModified": group.modified_at},
        }
    )


def _profile(person: Any) -> provisioning.Profile:
    emails = sorted(person.emails or (), key=lambda it: (not it.primary, it.type != "work"))
    sent = person.model_dump(scim_ctx=scim.Context.DEFAULT)
    return provisioning.Profile(
        user_name=person.user_name or "",
        external_id=person.external_id or "",
        email=next((it.value for it in emails if it.value), ""),
        active=person.active,
        attributes={name: it for name, it in sent.items() if name not in ("id", "meta", "groups", "password")},
    )

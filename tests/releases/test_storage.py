import random

import pytest

from registry.models import Release
from registry.policy.config.snapshot import Snapshot
from registry.policy.releases import storage
from registry.policy.text.jsontext import dumps
from registry.selectors.releases.draft import live_snapshot, release_snapshot
from registry.services.releases import publishing
from tests.support import records

TEXTS = ("plain", "\0", "\ud800", "é🙂", '"\\')


def history(dice, length):
    """Snapshots, and the stored text of each."""
    snapshot, snapshots, texts = Snapshot(), [], []
    for _ in range(length):
        keys = dice.sample(range(300), dice.choice([1] * 30 + [3, 200]))
        bodies = (dumps({"z": dice.choice(TEXTS), "a": dice.random()}) if dice.random() < 0.8 else None for _ in keys)
        after = snapshot.replacing({("tools", f"it/{key}"): body for key, body in zip(keys, bodies, strict=True)})
        texts.append(storage.following(texts[-1] if texts else None, snapshot, after))
        snapshots.append(snapshot := after)
    return snapshots, texts


def test_any_history_is_read_back_exactly_from_a_bounded_chain(monkeypatch):
    monkeypatch.setattr(storage, "LONGEST_CHAIN", 12)
    snapshots, texts = history(random.Random(0), 150)
    for number, snapshot in enumerate(snapshots):
        read = storage.opened(*texts[number - storage.depth_of(texts[number]) : number + 1])
        assert (read.entries, read.digest) == (snapshot.entries, snapshot.digest)
    assert max(map(storage.depth_of, texts)) == 11


def test_a_chain_with_a_release_missing_is_refused():
    first = Snapshot({("roles", f"r{number}"): "{}" for number in range(50)})
    second, texts = first.replacing({("roles", "a"): "{}"}), [storage.whole(first)]
    texts.append(storage.following(texts[0], first, second))
    texts.append(storage.following(texts[1], second, second.replacing({("roles", "b"): "{}"})))
    with pytest.raises(ValueError, match="changed or removed"):
        storage.opened(texts[0], texts[2])


def test_changes_are_only_stored_against_the_release_that_they_were_made_to():
    stored, other = (Snapshot({("roles", f"{name}{number}"): "{}" for number in range(50)}) for name in "ab")
    after = other.replacing({("roles", "c"): "{}"})
    assert storage.opened(storage.following(storage.whole(stored), other, after)).entries == after.entries


def test_a_release_of_a_later_format_asks_for_an_upgrade():
    with pytest.raises(ValueError, match="newer Toolweir"):
        storage.opened('{"format":3}')


@pytest.mark.both_databases
def test_a_small_release_stays_small_and_rolls_back_to_one_in_the_first_format(db):
    words = random.Random(0)
    tools = [{"name": f"t{n}", "description": words.randbytes(200).hex(), "inputSchema": {}} for n in range(40)]
    records.publish_notes(tools)
    digests = [live_snapshot().digest]
    Release.objects.update(snapshot=live_snapshot().to_text())
    for name in ("second", "third", "fourth"):
        records.add_role(name, "*:read")
        records.publish()
        digests.append(live_snapshot().digest)
    publishing.roll_back(actor=records.OPERATOR, number=1)

    assert [release_snapshot(number).digest for number in range(1, 6)] == [*digests, digests[0]]
    sizes = [len(release.snapshot) for release in Release.objects.order_by("number")]
    assert sizes[1] < sizes[0] and max(sizes[2:]) < sizes[0] / 50


def test_a_release_is_read_from_the_one_before_it_and_never_wrongly_from_another():
    dice = random.Random(1)
    snapshots, texts = history(dice, 80)
    for number in range(2, 80):
        read = storage.opened_after(snapshots[number - 1], texts[number])
        assert (read and read.entries) == (snapshots[number].entries if storage.depth_of(texts[number]) else None)
        guessed = storage.opened_after(dice.choice(snapshots), texts[number])
        assert guessed is None or guessed.entries == snapshots[number].entries

"""A model, not a broker: a queue and a batching consumer that write histories for the checks to judge.

The consumer goes right up to every bound that it claims. A bug takes it one step further.
"""

from collections import Counter
from dataclasses import dataclass
from itertools import count
from random import Random
from typing import NamedTuple

from conformance.checks.case import Case
from conformance.checks.rules import RULES
from conformance.config.schema import Claims
from conformance.history import events as ev
from conformance.history.file import FORMAT, Header
from conformance.history.index import Index
from conformance.history.traits import Traits


class Bug(NamedTuple):
    """The property that has to find it, and the values that some claims need for it to be a bug."""

    property: str
    claims: dict[str, tuple] = {}  # noqa: RUF012 - never changed


REDELIVERY = {"delivery": ("at-least-once", "effectively-once")}
BUGS = {
    "acks without an effect": Bug("no-loss"),
    "skips one attempt too soon": Bug("no-loss", {**REDELIVERY, "on_error": ("skip",)}),
    "is left at the broker": Bug("progress", REDELIVERY),
    "is replayed after a restart": Bug("bounded-duplicates"),
    "is applied once too often": Bug("bounded-duplicates"),
    "repeats one message too many": Bug("bounded-duplicates", {**REDELIVERY, "max_duplicates": (True,)}),
    "forgets its idempotency key": Bug("single-effect", {"delivery": ("effectively-once",)}),
    "overtakes": Bug("key-order", {"ordering": ("per-key", "strict")}),
    "applies an old message again": Bug("key-order", {"ordering": ("strict",)}),
    "dead-letters one attempt too soon": Bug("dead-letter", {"on_error": ("dead-letter",)}),
    "goes on after giving up": Bug("dead-letter", {**REDELIVERY, "on_error": ("abort",)}),
    "retries once too often": Bug("bounded-retries", {"on_error": ("dead-letter", "skip")}),
    "crashes once too often": Bug(
        "bounded-retries", {**REDELIVERY, "on_error": ("dead-letter",), "crash_limit": (1, 2, 3)}
    ),
    "takes one too many": Bug("bounded-in-flight", {"max_in_flight": (True,)}),
    "acks early": Bug("ack-after-effect", {**REDELIVERY, "ack_after_effect": (True,)}),
    "lingers": Bug("clean-shutdown"),
    "invents a message": Bug("no-phantom"),
}
# True stands for the size of the consumer's batches.
CLAIMS = {
    "delivery": ("at-most-once", "at-least-once", "effectively-once"),
    "ordering": ("none", "per-key", "strict"),
    "on_error": (None, "dead-letter", "skip", "abort"),
    "scale_out": (None, False, True),
    "ack_after_effect": (False, True),
    "long_effects": (False, True),
    "crash_limit": (None, 1, 2, 3),
    "max_duplicates": (None, True),
    "max_in_flight": (None, True),
    "max_attempts": (1, 2, 3, 4),
    "outage": (1.0, 300.0),
}


def case_of(index, claims):
    header = Header(
        format=FORMAT,
        rules=RULES,
        transport="model",
        scenario="s",
        seed=0,
        claims={},
        timing={"lease": 2.0},
        traits=Traits(ack_frames=True, replies=True, publishes_dead_letters=True),
    )
    return Case(header, claims, index)


class Crash(Exception):
    pass


@dataclass
class World:
    seed: int
    size: int
    keys: int
    window: int
    bug: str | None = None

    def __post_init__(self):
        self.random, self.numbers, self.index = Random(self.seed), count(1), Index()
        self.claims = self.draw_claims()
        self.forgetful = self.claims.delivery == "at-most-once"
        self.queue = [f"m{n}" for n in range(self.size)]
        # It has a successor on its key.
        self.victim = self.random.choice(self.queue[: -self.keys])
        others = [id for id in self.queue if self.key(id) != self.key(self.victim)]
        # Where any fault would rightly excuse the bug, there is none but those that the bug counts on.
        self.calm = self.bug == "repeats one message too many" or (self.bug and self.forgetful)
        self.writes_fail = not self.calm and self.bug != "is applied once too often"
        self.poison = (
            self.random.choice([None, *others]) if self.claims.on_error and self.writes_fail else None
        )
        if self.bug == "repeats one message too many":
            self.victim = self.queue[self.window - 1]
        self.applied, self.failed, self.crashes = Counter(), Counter(), Counter()
        self.kills, self.kills_at_delivery, self.left = 0, {}, []

    def draw_claims(self):
        options = CLAIMS | (BUGS[self.bug].claims if self.bug else {})
        drawn = {name: self.random.choice(values) for name, values in options.items()}
        drawn["max_in_flight"] = drawn["max_in_flight"] and self.window
        if drawn["max_duplicates"]:
            drawn["max_duplicates"] = self.window - (self.bug == "repeats one message too many")
        if drawn["delivery"] == "at-most-once":
            drawn["ack_after_effect"] = False
        return Claims.model_construct(**drawn)

    def key(self, id):
        return f"k{int(id[1:]) % self.keys}"

    def record(self, *events):
        for event in events:
            event.n, event.instance = len(self.index.events) + 1, 0
            self.index.add(event)

    def case(self):
        for seq, id in enumerate(self.queue):
            self.record(ev.Published(id, self.key(id), seq), ev.Stored(id))
        if self.bug == "overtakes":
            at = self.queue.index(self.victim)
            self.queue.insert(at + self.keys, self.queue.pop(at))
        self.record(ev.Started(1))
        while self.queue:
            try:
                self.consume_batch()
            except Crash:
                self.restart()
        if self.bug == "acks without an effect":
            self.record(ev.Stalled("effect", 10, (self.victim,)))
        self.restart()
        self.after_the_last_restart()
        self.record(ev.Audited(tuple(self.left)))
        return case_of(self.index, self.claims)

    def restart(self, *meanwhile):
        self.kills += 1
        fault = next(self.numbers)
        self.record(ev.Fault(fault, "kill", "SIGKILL"), ev.Disconnected(1, "consumer"), *meanwhile)
        self.record(ev.Started(fault + 1), ev.Healed(fault, ""))

    def maybe_crash(self):
        if self.random.random() < 0.04 and not self.calm:
            raise Crash

    def consume_batch(self):
        full = self.bug == "repeats one message too many"
        batch = self.queue[: self.window if full else self.random.randint(1, self.window)]
        for id in batch:
            self.record(
                ev.Delivered(id, id, redelivered=id in self.kills_at_delivery, settled=self.forgetful)
            )
            self.kills_at_delivery.setdefault(id, self.kills)
        if self.forgetful:
            del self.queue[: len(batch)]
        for id in batch:
            self.maybe_crash()
            self.handle(id)
        if full and self.applied[self.victim] == 1:
            raise Crash
        self.maybe_crash()
        for id in () if self.forgetful else batch:
            self.queue.remove(id)
            if id not in self.left:
                self.record(ev.Acked(id, id, "ack"), ev.Confirmed(id, id))

    def handle(self, id):
        bug, attempts = self.bug if id == self.victim else None, self.claims.max_attempts
        if bug == "is left at the broker":
            self.left.append(id)
            self.record(ev.Nacked(id, id))
        elif bug in ("skips one attempt too soon", "dead-letters one attempt too soon"):
            self.fail(id, attempts - 1 - self.failed[id])
            self.give_up(id)
        elif bug == "retries once too often":
            self.fail(id, attempts * (1 + self.kills) + 1 - self.failed[id])
            self.give_up(id)
        elif bug == "crashes once too often":
            self.crash_on(id, self.claims.crash_limit + 1)
        elif bug == "goes on after giving up":
            self.write(id, "refused")
            self.record(ev.Published(later := f"later{next(self.numbers)}", "later", 0), ev.Stored(later))
            self.record(ev.Delivered(later, later))
            self.apply(later)
            self.apply(id)
        elif id == self.poison:
            self.handle_poison(id)
        elif bug != "acks without an effect":
            self.handle_healthy(id, bug)

    def handle_poison(self, id):
        claims = self.claims
        if claims.on_error == "abort":
            # The cause is healed while it is down.
            if not self.failed[id]:
                self.write(id, "refused")
                self.record(ev.Exited(1, asked=False), ev.Started(next(self.numbers)))
            self.apply(id)
        elif claims.crash_limit and not self.forgetful and self.seed % 2:
            self.crash_on(id, claims.crash_limit)
        else:
            self.fail(id, claims.max_attempts) if self.seed % 3 else self.write(id, "refused")
            self.give_up(id)

    def handle_healthy(self, id, bug):
        if bug == "acks early":
            self.record(ev.Acked(id, id, "ack"))
        elif self.writes_fail and not self.failed[id] and self.random.random() < 0.25:
            self.fail(id, self.claims.max_attempts - 1)
        self.apply(id)
        while bug == "is applied once too often" and self.applied[id] < 2 + self.kills_since_delivery(id):
            self.write(id, "committed")
            self.applied[id] += 1
        if bug == "forgets its idempotency key":
            self.write(id, "committed")

    def kills_since_delivery(self, id):
        return self.kills - self.kills_at_delivery[id]

    def crash_on(self, id, times):
        while self.crashes[id] < times:
            self.crashes[id] += 1
            self.record(ev.Attempted(id, request := next(self.numbers)))
            self.restart(ev.Effect(id, request, "discarded"))
        self.give_up(id)

    def give_up(self, id):
        if self.claims.on_error == "dead-letter":
            self.record(ev.Republished(id, "dead", dead_letter=True))
            self.record(ev.DeadLettered(id, intact=True, cause=True))

    def apply(self, id):
        self.write(id, "deduplicated" if self.applied[id] else "committed")
        self.applied[id] += 1

    def fail(self, id, times):
        for _ in range(times):
            self.write(id, "failed")

    def write(self, id, outcome):
        request = next(self.numbers)
        self.record(ev.Attempted(id, request))
        if outcome in ("failed", "refused"):
            self.failed[id] += 1
            self.record(ev.Fault(request, "effect", outcome), ev.Healed(request, ""))
        self.record(ev.Effect(id, request, outcome))

    def after_the_last_restart(self):
        if self.bug == "is replayed after a restart":
            self.record(ev.Delivered(self.victim, self.victim))
            self.apply(self.victim)
        elif self.bug == "applies an old message again":
            self.write(self.victim, "committed")
        elif self.bug == "takes one too many":
            for n in range(self.window + 1):
                self.record(ev.Delivered(f"m{n}", f"m{n}"))
        elif self.bug == "lingers":
            self.record(ev.Lingered(5))
        elif self.bug == "invents a message":
            self.record(ev.Rejected("never published", unknown="x"))

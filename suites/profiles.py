"""The profiles that gates and certificates name. A released version never changes; a change is a new one."""

from typing import NamedTuple

from conformance.errors import InputError


class Profile(NamedTuple):
    name: str
    version: int
    # The version of the rules from which it applies. A new version of a profile raises `RULES`.
    rules: int
    scenarios: tuple[str, ...]

    @property
    def title(self) -> str:
        return f"the {self.name} profile, version {self.version}"


CORE_1 = (
    "baseline",
    "crash_before_effect",
    "crash_after_effect",
    "crash_ack_in_flight",
    "crash_after_ack",
    "crash_with_gap",
    "crash_worker",
    "crash_repeatedly",
    "resume_halfway",
    "resume_backlog",
    "partition_before_ack",
    "partition_ack_lost",
    "partition_reply_lost",
    "lease_slow_effect",
    "lease_frozen",
    "lease_prefetch",
    "temporary_failure",
    "key_overtaking",
)
FULL_1 = (
    *CORE_1,
    "crash_in_handshake",
    "resume_rewind",
    "shutdown_in_flight",
    "shutdown_idle",
    "connection_reset",
    "slow_link",
    "rebalance",
    "broker_restart",
    "broker_crash",
    "subscription_lost",
    "retries_exhausted",
    "permanent_failure",
    "malformed_messages",
    "dead_letter_interrupted",
    "crash_loop",
    "dead_letter_replay",
    "backpressure",
    "backlog_recovery",
    "duplicate_publish",
    "duplicate_race",
    "crash_between_commits",
)

CORE_2 = (
    *CORE_1,
    "outage_limits",
    "effect_limits",
)
FULL_2 = (
    *CORE_2,
    *(name for name in FULL_1 if name not in CORE_2),
    "store_errors",
    "store_errors_in_batch",
    "store_hang",
    "store_outage",
    "store_refusal",
    "failure_then_crash",
    "failure_then_rebalance",
    *("sweep_clean", "sweep_retry", "sweep_reconnect", "sweep_restart", "sweep_rebalance"),
    "backlog_crash",
    "backlog_failure",
    "empty_messages",
    "keyless_messages",
    "large_messages",
    "aborted_runs",
    "half_open_link",
    "slow_restart",
    "retry_interrupted",
    "retry_refused",
    "dead_letter_refused",
    "output_refused",
    *("long_stream", "first_after_quiet", "first_after_reconnect", "first_after_rebalance"),
    *(
        "publish_unsent",
        "publish_on_the_wire",
        "publish_unmarked",
        "publish_confirm_lost",
        "publish_unroutable",
    ),
    *("publish_retry_queued", "publish_lands_late", "publish_shutdown", "publish_broker_down"),
    *("publish_concurrent", "publish_two_instances"),
)
CORE = (*CORE_2, "key_overlap", "store_errors", "store_outage", "outage_expiry")
FULL = (*CORE, *(name for name in FULL_2 if name not in CORE), "partition_added")
FAILOVER = (
    *("failover_effect", "failover_ack", "failover_reply"),
    *("failover_kill_effect", "failover_kill_ack", "failover_kill_reply"),
    *("failover_coordinator_commit", "failover_coordinator_join", "failover_twice"),
    *("failover_node_dies", "failover_node_cut_off", "failover_rolling_restart"),
)
OUTCOME = (
    *(
        "outcome_crash_before",
        "outcome_crash_after",
        "outcome_write_fails",
        "outcome_given_up",
        "outcome_repeat",
    ),
    *("outcome_restart", "outcome_overtaking", "outcome_overlap", "outcome_takeover"),
)
BUNDLED = (*FULL, *FAILOVER, *OUTCOME)
PROFILES = (
    Profile("failover", version=1, rules=2, scenarios=FAILOVER),
    Profile("core", version=1, rules=1, scenarios=CORE_1),
    Profile("full", version=1, rules=1, scenarios=FULL_1),
    Profile("core", version=2, rules=2, scenarios=CORE_2),
    Profile("full", version=2, rules=2, scenarios=FULL_2),
    Profile("core", version=3, rules=3, scenarios=CORE),
    Profile("full", version=3, rules=3, scenarios=FULL),
    Profile("outcome", version=1, rules=3, scenarios=OUTCOME),
)


def latest(name: str) -> Profile:
    return max(profile for profile in PROFILES if profile.name == name)


def all_known_to(rules: int) -> dict[str, Profile]:
    """By name, the newest version that a run under these rules can have covered."""
    return {profile.name: profile for profile in sorted(PROFILES) if profile.rules <= rules}


def known_to(rules: int, name: str) -> Profile:
    if name not in (known := all_known_to(rules)):
        raise InputError(
            f"these results were made under version {rules} of the rules, which has no {name} profile"
        )
    return known[name]

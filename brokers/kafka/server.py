"""A single Kafka node that is both broker and KRaft controller."""

from collections.abc import Mapping
from contextlib import closing
from pathlib import PurePosixPath
from types import MappingProxyType

from conformance.brokers.kafka.admin import Admin
from conformance.brokers.kafka.readiness import coordinators_answer
from conformance.brokers.kafka.sasl import listener_settings
from conformance.brokers.kafka.versions import release_offering
from conformance.sdk import LOOPBACK, Address, Broker, Image, Launch, Layout, MavenPackage, Node, ServerSpec

CONFIG_FILE = "server.properties"
CLUSTER_ID = "Y29uZm9ybWFuY2Uta2Fmaw"

# A short-lived server on few cores gains nothing from the optimising compiler or a parallel collector.
TUNING = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:+ExitOnOutOfMemoryError")
HEAP = ("-Xms128m", "-Xmx512m")
IPV4 = "-Djava.net.preferIPv4Stack=true"
JAVA_OPTIONS = (
    *TUNING,
    *HEAP,
    IPV4,
    "-XX:-UsePerfData",  # Its file would outlive a SIGKILL.
    "-Djava.awt.headless=true",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.showDateTime=true",
    "-Dorg.slf4j.simpleLogger.dateTimeFormat=HH:mm:ss.SSS",
)

SINGLE_NODE = {
    "process.roles": "broker,controller",
    "node.id": 1,
    "controller.listener.names": "CONTROLLER",
    "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,SASL:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT",
    "auto.create.topics.enable": "false",
    "offsets.topic.num.partitions": 1,
    "offsets.topic.replication.factor": 1,
    "transaction.state.log.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "share.coordinator.state.topic.num.partitions": 1,
    "share.coordinator.state.topic.replication.factor": 1,
    "share.coordinator.state.topic.min.isr": 1,
}

# Sessions and locks keep their stock lengths; these let a client or a group's config ask for short ones.
SHORT_TIMERS = {
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 500,
    "group.consumer.min.session.timeout.ms": 500,
    "group.consumer.min.heartbeat.interval.ms": 100,
    "group.consumer.heartbeat.interval.ms": 100,
    "group.share.min.session.timeout.ms": 500,
    "group.share.min.heartbeat.interval.ms": 100,
    "group.share.heartbeat.interval.ms": 100,
    "group.share.min.record.lock.duration.ms": 1000,
    "group.streams.min.session.timeout.ms": 500,
    "group.streams.min.heartbeat.interval.ms": 100,
    "group.streams.heartbeat.interval.ms": 100,
    "group.streams.initial.rebalance.delay.ms": 0,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 500,
    # After a SIGKILL the node cannot register again until its former session has run out.
    "broker.session.timeout.ms": 2000,
    "broker.heartbeat.interval.ms": 200,
}

SMALL_FOOTPRINT = {
    "num.network.threads": 2,
    "num.io.threads": 4,
    "background.threads": 2,
    "group.coordinator.threads": 1,
    "log.cleaner.dedupe.buffer.size": 2 * 1024 * 1024,
    "log.index.size.max.bytes": 1024 * 1024,
    "log.segment.delete.delay.ms": 1000,
}


class KafkaServer(ServerSpec):
    name = "kafka"
    version = "4.2.2"
    oldest_version = "3.9"
    ports = ("client", "sasl", "controller")
    schemes = ("", "kafka", "plaintext")
    usual_ports = MappingProxyType({"client": 9092})

    @staticmethod
    def release(version: str) -> tuple[MavenPackage, Image]:
        return MavenPackage(
            (f"org.apache.kafka:kafka_2.13:{version}", "org.slf4j:slf4j-simple:1.7.36")
        ), Image(f"apache/kafka:{version}", PurePosixPath("/opt/kafka"))

    package, image = release(version)

    def running_version(self, broker: Broker) -> str | None:
        with closing(Admin(broker.address)) as admin:
            return release_offering(admin.offered())

    def nodes_of(self, broker: Broker) -> tuple[Node, ...]:
        with closing(Admin(broker.address)) as admin:
            nodes = admin.nodes()
        return nodes if len(nodes) > 1 else ()

    def files(self, layout: Layout) -> Mapping[str, str]:
        return {CONFIG_FILE: "".join(f"{name}={value}\n" for name, value in self.settings(layout).items())}

    def settings(self, layout: Layout) -> dict[str, object]:
        client = Address(layout.bind, layout.ports["client"])
        controller = Address(LOOPBACK, layout.ports["controller"])
        sasl = Address(layout.bind, layout.ports["sasl"])
        return {
            "listeners": f"PLAINTEXT://{client},SASL://{sasl},CONTROLLER://{controller}",
            "advertised.listeners": f"PLAINTEXT://{LOOPBACK}:{client.port},SASL://{LOOPBACK}:{sasl.port}",
            "controller.quorum.voters": f"1@{controller}",
            "log.dirs": layout.data,
            **SINGLE_NODE,
            **listener_settings(),
            **SHORT_TIMERS,
            **SMALL_FOOTPRINT,
        }

    def prepare(self, layout: Layout) -> list[str]:
        arguments = ["format", "--cluster-id", CLUSTER_ID, "--config", str(layout.config / CONFIG_FILE)]
        return [*_java(layout), "kafka.tools.StorageTool", *arguments]

    def command(self, layout: Layout) -> list[str]:
        return [*_java(layout), "kafka.Kafka", str(layout.config / CONFIG_FILE)]

    def launch(self, layout: Layout) -> Launch:
        settings = {
            f"KAFKA_{name.replace('.', '_').replace('-', '___').upper()}": str(value)
            for name, value in self.settings(layout).items()
        }
        java = {
            "KAFKA_HEAP_OPTS": " ".join(HEAP),
            "KAFKA_JVM_PERFORMANCE_OPTS": " ".join(TUNING),
            # Left empty, it turns on JMX, which listens on every address.
            "KAFKA_JMX_OPTS": IPV4,
        }
        return Launch(environment={"CLUSTER_ID": CLUSTER_ID, **settings, **java})

    def url(self, address: Address) -> str:
        return str(address)

    def ready(self, broker: Broker) -> bool:
        return coordinators_answer(broker.address)


def _java(layout: Layout) -> list[str]:
    # Compression libraries unpack themselves into the temporary folder, and stay there after a SIGKILL.
    return [
        "java",
        *JAVA_OPTIONS,
        f"-Djava.io.tmpdir={layout.config}",
        "-cp",
        str(layout.home / "libs" / "*"),
    ]

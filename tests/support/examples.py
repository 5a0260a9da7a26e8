"""Copies of the examples, built as their READMEs say."""

import os
import shutil
import subprocess

from tests.support.commands import ROOT

TRANSPORT_OF = {
    "avro": "kafka",
    "celery": "rabbitmq",
    "faststream": "nats",
    "go": "nats",
    "go-topics": "kafka",
    "java": "kafka",
    "kafka-processor": "kafka",
    "mongodb": "kafka",
    "mysql": "nats",
    "node": "rabbitmq",
    "node-redis": "rabbitmq",
    "orders": "nats",
    "outbox": "nats",
    "spring": "kafka",
    "stock": "kafka",
    "streams": "kafka",
}
BUILDS = {
    "avro": ["mvn", "-q", "-B", "dependency:unpack"],
    **dict.fromkeys(("go", "go-topics", "mysql"), ("go", "build", "-o", "worker", ".")),
    **dict.fromkeys(
        ("java", "streams"), ("mvn", "-q", "-B", "compiler:compile", "dependency:copy-dependencies")
    ),
    **dict.fromkeys(("node", "node-redis"), ("npm", "install", "--no-audit", "--no-fund")),
    "spring": ["mvn", "-q", "-B", "compile", "dependency:copy-dependencies"],
}


def built_copy(example, parent):
    output = shutil.ignore_patterns("conformance-report", "node_modules", "target", "worker")
    folder = shutil.copytree(ROOT / "examples" / example, parent / example, ignore=output)
    if example in BUILDS:
        environment = {"MAVEN_OPTS": "-XX:TieredStopAtLevel=1", **os.environ}
        subprocess.run(BUILDS[example], cwd=folder, env=environment, check=True, timeout=900)
    return folder

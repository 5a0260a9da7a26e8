"""The variables that language runtimes read by themselves, so that a service needs no setting for these things."""

from collections.abc import Mapping
from pathlib import Path

JAVA_OPTIONS = "JAVA_TOOL_OPTIONS"
# By a database's scheme. Go's lib/pq and MariaDB Connector/C would otherwise insist on TLS.
_WITHOUT_TLS = {
    "postgresql": ("PGSSLMODE", "disable"),
    "mysql": ("MARIADB_TLS_DISABLE_PEER_VERIFICATION", "1"),
}


def java_temp(variables: Mapping[str, str]) -> Path:
    """Kafka Streams keeps its state there, and native libraries unpack themselves there and outlive a kill."""
    return Path(variables["state_dir"]).parent / f"java-{variables['instance']}"


def java_options(variables: Mapping[str, str]) -> str:
    properties = {"java.io.tmpdir": str(java_temp(variables))}
    if "truststore_file" in variables:
        properties["javax.net.ssl.trustStore"] = variables["truststore_file"]
        properties["javax.net.ssl.trustStorePassword"] = variables["truststore_password"]
    return " ".join(f'-D{name}="{value}"' for name, value in properties.items())


def trust_variables(variables: Mapping[str, str]) -> dict[str, str]:
    """For OpenSSL and Go, and for Node."""
    file = variables.get("ca_file")
    return dict.fromkeys(("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"), file) if file else {}


def database_variables(variables: Mapping[str, str]) -> dict[str, str]:
    schemes = {url.split(":")[1] for name, url in variables.items() if name.endswith("_jdbc_url")}
    return dict(setting for scheme, setting in _WITHOUT_TLS.items() if scheme in schemes)

"""Really tries the ledger that the settings name, without making one. Each function raises if it fails."""

import tempfile
from pathlib import Path

from firsthand.home import Home
from firsthand.sdk.choosing import choose_server
from firsthand.sdk.ledger import connect
from firsthand_ledger.binaries import find_binaries
from firsthand_ledger.cluster import Cluster
from firsthand_ledger.database import connected
from firsthand_ledger.presence import origin_in


def try_ledger(home: Home) -> str:
    """Says which ledger answered."""
    server = choose_server(None, home, create=True)
    if not server and not home.has_embedded:
        return _try_postgres()
    with connect(home=home) as ledger:
        ledger.check_credentials()
        origin = ledger.log.describe().origin
    if server:
        return f"{origin}, which answers at {server}"
    cluster = Cluster(home.embedded)
    return f"{origin}, embedded, on PostgreSQL {cluster.major} in {cluster.binaries}"


def try_database(url: str) -> str:
    """Says what a shared ledger's database holds."""
    with connected(url) as connection:
        place = f"{connection.info.dbname} on {connection.info.host}"
        origin = origin_in(connection)
    return f"{place} holds {origin}" if origin else f"{place} answers, and holds no ledger yet"


def _try_postgres() -> str:
    binaries = find_binaries()
    with tempfile.TemporaryDirectory() as folder:
        cluster = Cluster(Path(folder), binaries)
        try:
            cluster.start()
        finally:
            cluster.stop()
    return f"none yet; the first run makes an embedded one, and PostgreSQL in {binaries} starts"

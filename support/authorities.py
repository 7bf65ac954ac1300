"""Time-stamping authorities for tests: OpenSSL's, and any of them over loopback HTTP."""

import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from support.tools import require


@contextmanager
def served(respond, seen=None):
    """Yields a URL that answers POSTs with `respond(body)`: bytes, or (status, headers, bytes)."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            if seen is not None:
                seen.append((self.path, self.headers))
            answer = respond(self.rfile.read(int(self.headers["Content-Length"])))
            status, headers, body = answer if isinstance(answer, tuple) else (200, {}, answer)
            try:
                self.send_response(status)
                for name, value in {"Content-Length": len(body), **headers}.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(body)
            except ConnectionError:
                pass  # The client gave up, as some tests want it to.

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()


def openssl(folder, command, stdin=None):
    argv = [require("openssl"), *command.split()]
    return subprocess.run(argv, cwd=folder, input=stdin, capture_output=True, check=True).stdout


class OpensslAuthority:
    """An authority that shares no code with ours. Its tokens carry the root as well as the signer."""

    KEYS = (("ec", "ec -pkeyopt ec_paramgen_curve:P-256"), ("rsa", "rsa:2048"))
    CONFIG = """
        [req]
        distinguished_name = name
        [name]
        [root]
        basicConstraints = critical,CA:true
        [signer]
        extendedKeyUsage = critical,timeStamping
        [tsa]
        default_tsa = main
        [main]
        serial = serial
        signer_cert = signer.pem
        signer_key = signer.key
        certs = root.pem
        signer_digest = sha256
        default_policy = 1.2.3.4
        digests = sha1,sha256,sha384,sha512
        tsa_name = yes
        ess_cert_id_chain = yes
        ess_cert_id_alg = {ess}
    """

    def __init__(self, folder, key="ec", ess="sha256"):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / "tsa.cnf").write_text(self.CONFIG.format(ess=ess))
        (self.folder / "serial").write_text("01\n")
        new = f"req -x509 -config tsa.cnf -nodes -days 30 -newkey {dict(self.KEYS)[key]}"
        for name, issuer in (("root", ""), ("signer", "-CA root.pem -CAkey root.key")):
            openssl(
                folder,
                f"{new} -subj /CN={name} -extensions {name} -keyout {name}.key -out {name}.pem {issuer}",
            )
        self.root_pem = (self.folder / "root.pem").read_bytes()
        self._lock = threading.Lock()

    def respond(self, request):
        with self._lock:
            (self.folder / "request.tsq").write_bytes(request)
            return openssl(self.folder, "ts -reply -config tsa.cnf -queryfile request.tsq")

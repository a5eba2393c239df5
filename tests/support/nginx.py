"""A real nginx in front of a server, on loopback, for the length of a `with` block."""

import socket
import subprocess
from contextlib import contextmanager

from orchestrator.lab.processes import free_port
from tests.support import parts
from tests.support.launching import wait_until

KEPT = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")


@contextmanager
def nginx(folder, upstream, directives="", tls=False):
    """Gives its URL."""
    port, listen = free_port(), ""
    if tls:
        request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=test"
        words = [parts.program("openssl"), *request.split(), "-keyout", "key.pem", "-out", "cert.pem"]
        subprocess.run(words, cwd=folder, check=True, capture_output=True)
        listen = f"ssl; ssl_certificate {folder}/cert.pem; ssl_certificate_key {folder}/key.pem"
    config = folder / f"nginx-{port}.conf"
    config.write_text(f"""
daemon off; master_process off; pid {folder}/nginx-{port}.pid; events {{}}
http {{
  access_log off; {" ".join(f"{kind}_temp_path {folder}/nginx-temp;" for kind in KEPT)}
  proxy_cache_path {folder}/nginx-cache keys_zone=replies:1m;
  limit_req_zone $server_port zone=few:32k rate=1r/m;
  server {{
    listen 127.0.0.1:{port} {listen};
    location / {{ proxy_pass {upstream}; proxy_http_version 1.1; {directives} }}
    location /sorry {{ return 200 'Sorry.'; }}
  }}
}}""")
    process = subprocess.Popen(
        [parts.program("nginx"), "-e", folder / "nginx.log", "-p", folder, "-c", config]
    )
    try:
        wait_until(lambda: _listens(port))
        yield f"{'https' if tls else 'http'}://127.0.0.1:{port}"
    finally:
        process.kill()
        process.wait()


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0

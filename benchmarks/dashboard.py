"""An HTTP client that is logged in to the dashboard of a `rowel serve`."""

import http.client
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

from harness import BenchmarkError, Installation, read_line


class DashboardClient:
    """Keeps one connection for pages."""

    def __init__(self, login_url: str) -> None:
        url = urlsplit(login_url)
        self.address = url.netloc
        self.connection = http.client.HTTPConnection(self.address)
        self.connection.request("GET", f"{url.path}?{url.query}")
        login = self.connection.getresponse()
        login.read()
        cookie = login.headers["set-cookie"]
        self.base_path = cookie.split("Path=")[1].split(";")[0].rstrip("/")
        self.headers = {"cookie": cookie.split(";")[0]}

    def fetch_page(self, page: str) -> bytes:
        """Return the body of `page`, and require the status 200."""
        self.connection.request("GET", f"{self.base_path}/{page}", headers=self.headers)
        response = self.connection.getresponse()
        body = response.read()
        if response.status != 200:
            raise BenchmarkError(f"page /{page} has status {response.status}")
        return body

    def iterate_changes(self) -> Iterator[bytes]:
        """Yield each event on which a browser would fetch its page again."""
        connection = http.client.HTTPConnection(self.address)
        connection.request("GET", f"{self.base_path}/live", headers=self.headers)
        return (line for line in connection.getresponse() if line.startswith(b"data:"))


@contextmanager
def start_dashboard(rowel: Installation) -> Iterator[DashboardClient]:
    """Run `rowel serve` until the context exits."""
    with rowel.start_process("serve", "--listen", "127.0.0.1:0") as process:
        read_line(process)
        yield DashboardClient(read_line(process).split()[-1])

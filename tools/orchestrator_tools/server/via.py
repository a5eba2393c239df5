"""The server as its clients reach it, through the proxy that --via names."""

import os

from orchestrator_tools.context import VIA_KEY_VARIABLE
from orchestrator_tools.engines.served import ServedModel
from orchestrator_tools.server.api import Api

WANTS_A_KEY = (401, 403)


class ThroughProxy(Api):
    """It has a key of its own: the server's must not go to an address that may be mistyped."""

    def __init__(self, direct: Api) -> None:
        super().__init__(direct.context, direct.server)
        key = os.environ.get(VIA_KEY_VARIABLE, "").strip()
        self.base_url, self.serving = str(direct.context.site.via), direct.serving
        self.headers = {"Authorization": f"Bearer {key}"} if key else {}
        self._direct, self.models = direct, direct.models

    def list_models(self) -> list[ServedModel]:
        """Only the server itself knows which are loaded."""
        return self._direct.list_models()

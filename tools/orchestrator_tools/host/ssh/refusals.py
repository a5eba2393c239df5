"""Why a connection failed, in the same words whichever transport tried it."""

from orchestrator_tools.errors import CannotContinueError
from orchestrator_tools.host.pipes import LoginError


class NeedsOpensshError(Exception):
    """paramiko cannot do this. The text names what."""


def unreachable(name: str, reason: str) -> CannotContinueError:
    return CannotContinueError(
        f"Cannot reach {name}: {reason.rstrip('.')}. Check the name, the port and the network."
    )


def login_refused(user: str, name: str, can_ask: bool) -> LoginError:
    hint = "" if can_ask else " A password or passphrase needs a terminal."
    return LoginError(
        f"{name} refused the login of {user}. Check the user name, and load the right key with `ssh-add` "
        f"or name it as IdentityFile in your SSH configuration.{hint}"
    )


def unknown_key(name: str, is_remembered: bool = True) -> LoginError:
    if not is_remembered:
        return LoginError(
            f"The host key of {name} is not known, and UserKnownHostsFile in your SSH configuration keeps no "
            "keys. For this host, set it to a real file such as ~/.ssh/known_hosts. Then log in with `ssh` "
            "at a terminal, check the fingerprint and accept it."
        )
    return LoginError(
        f"The host key of {name} is not known. Connect once with `ssh` at a terminal, check the "
        "fingerprint and accept it."
    )


def changed_key(name: str, known_as: str, where: str) -> LoginError:
    return LoginError(
        f"The host key of {name} has changed from the one in {where}; someone may be intercepting the "
        f"connection. If its owner confirms the change, remove the old key: ssh-keygen -R '{known_as}'"
    )


def revoked_key(name: str) -> LoginError:
    return LoginError(f"The host key of {name} is revoked. Ask the host's owner to replace it.")

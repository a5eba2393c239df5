"""How many copies fit beside the server, with nothing taken that it or anyone else uses."""

import re
from dataclasses import dataclass

from pydantic import BaseModel, Field

from orchestrator_tools.context import Context
from orchestrator_tools.contract import Args, probe
from orchestrator_tools.copies import isolation
from orchestrator_tools.copies.hosting import hosting_of
from orchestrator_tools.diagnostics import gpu
from orchestrator_tools.diagnostics.gpu_users import list_users
from orchestrator_tools.errors import ToolError
from orchestrator_tools.server import traffic
from orchestrator_tools.server.api import Api
from orchestrator_tools.values.server import Server

GROWTH, OVERHEAD_MIB = 1.25, 256  # a trial may need more than the launch as found
SPARED = 0.1  # of the host's memory, and of a card that is shared
_OTHER_GPU = re.compile(r"/dev/(kfd|dri/render|accel|dxg)")
_FREE_IN_GROUP = "cd /sys/fs/cgroup && echo $(($(cat memory.max) - $(sed -n 's/^anon //p' memory.stat)))"


class RoomArgs(Args):
    most: int = Field(4, ge=1, le=64)
    share_card: bool = False
    watch_traffic: bool = False


class Room(BaseModel):
    fits: int = 0
    lacking: str | None = Field(None, description="why no more fit")
    not_needed: bool = Field(False, description="the server is down, or its trials run in an extra pod")
    memory_mib: int = Field(0, description="of the host's, for each")
    cards: list[list[int]] | None = Field(None, description="of each; null if no NVIDIA card is there")
    card_mib: int | None = Field(None, description="for each, on a card that it shares")
    cpus: list[int] | None = Field(
        None, description="cores that the server does not use, if it leaves enough"
    )
    no_speed: str | None = Field(None, description="why no speed can be judged on one")
    in_use: str | None = Field(None, description="why the server itself may not be restarted now")


class _NoRoom(ToolError):
    pass


@probe()
def copy_room(context: Context, args: RoomArgs) -> Room:
    """Say how many copies of the server fit beside it, on which cards and in how much memory."""
    if context.site.url:
        return Room(lacking="A URL gives no login to start one with.")
    server = context.server()
    if context.site.kube or server.listener is None:
        return Room(not_needed=True)
    room = Room(fits=args.most)
    others = traffic.look(Api(context, server), watch=args.watch_traffic)
    room.in_use = None if others.idle or context.site.allow_live else others.refusal
    try:
        if why := isolation.why_not(server.launch) or hosting_of(context, server).obstacle():
            raise _NoRoom(why)
        _fit_cards(context, server, room, args.share_card)
        memory = Memory.of(context, server)
        room.memory_mib = memory.each_mib
        _lower(room, memory.fits, memory.words)
    except _NoRoom as error:
        room.fits, room.lacking = 0, str(error)
    room.cpus = _spare_cores(context, server)
    if not (any(room.cards or []) or room.cpus or room.no_speed or others.idle):
        room.no_speed = "A copy would share its cores with a server that is in use."
    return room


def _lower(room: Room, fits: int, why: str) -> None:
    if fits < room.fits:
        room.fits, room.lacking = max(fits, 0), why


@dataclass(frozen=True)
class Memory:
    """The host's, in MiB."""

    each_mib: int
    spare_mib: int  # beyond what is left to the server

    @classmethod
    def of(cls, context: Context, server: Server) -> "Memory":
        """The server keeps the files that it has mapped, and as much again as it holds."""
        host = context.host
        pages = "".join(
            host.read(f"/proc/{each.pid}/status").decode(errors="replace") for each in server.tree
        )
        if not pages:
            raise _NoRoom("Its process cannot be seen from here, so its memory is unknown.")
        system = host.read("/proc/meminfo").decode()
        held, available = _mib(pages, "RssAnon|RssShmem"), _mib(system, "MemAvailable")
        if (in_group := host.run(_FREE_IN_GROUP).stdout.strip()).isdigit():  # we are in a container
            available = min(available, int(in_group) >> 20)
        left = _mib(pages, "RssFile") + max(held, SPARED * _mib(system, "MemTotal"))
        return cls(int(GROWTH * held + OVERHEAD_MIB), int(available - left))

    @property
    def fits(self) -> int:
        return self.spare_mib // self.each_mib

    @property
    def words(self) -> str:
        return f"A copy needs {self.each_mib} MiB of memory, and the host can spare {max(self.spare_mib, 0)}."


def _mib(text: str, names: str) -> int:
    return sum(map(int, re.findall(rf"(?m)^(?:{names}):\s*(\d+)", text))) >> 10


def _fit_cards(context: Context, server: Server, room: Room, may_share: bool) -> None:
    cards = gpu.sample(context)
    if not cards:
        pid = server.visible.pid if server.visible else 0
        if _OTHER_GPU.search(context.host.run(["ls", "-l", f"/proc/{pid}/fd"]).stdout):
            raise _NoRoom("It has a GPU open whose use nvidia-smi does not show, so no room on it is known.")
        return
    users, pids = list_users(context), {each.pid for each in server.tree}
    own = [card for card in gpu.cards_of(context, server) if _is_in_use(card)]
    if not own:
        room.cards = [[] for _ in range(room.fits)]
        return
    taken = {user.uuid for user in users}
    free = [
        card.index
        for card in cards
        if card.name == own[0].name and card.uuid not in taken and not _is_in_use(card)
    ]
    room.cards = [free[at : at + len(own)] for at in range(0, len(free) - len(own) + 1, len(own))][
        : room.fits
    ]
    why = f"A copy needs {len(own)} free {own[0].name}, and there are {len(free)}."
    if room.cards or not may_share:
        _lower(
            room, len(room.cards), why if room.cards else f"{why} --share-card lets it use the server's own."
        )
        return
    # Where the driver lists other process ids than ours, all on the card is taken for the server's.
    held = [
        sum(u.mib or 0 for u in users if u.pid in pids and u.uuid == card.uuid) or card.used_mib or 0
        for card in own
    ]
    room.card_mib, spare = int(max(held)) + OVERHEAD_MIB, min(map(_spare_mib, own))
    _lower(
        room, spare // room.card_mib, f"A copy needs {room.card_mib} MiB of a card, which can spare {spare}."
    )
    room.cards = [[card.index for card in own]] * room.fits
    room.no_speed = "A copy would share the server's card."


def _is_in_use(card: gpu.Gpu) -> bool:
    return card.used_mib is None or card.used_mib >= gpu.HOLDS_A_MODEL_MIB


def _spare_mib(card: gpu.Gpu) -> int:
    return 0 if card.used_mib is None else max(0, int((1 - SPARED) * (card.total_mib or 0) - card.used_mib))


def _spare_cores(context: Context, server: Server) -> list[int] | None:
    login = context.host.process_detail(context.host.identity.pid)
    used = server.detail.cpus if server.detail else []
    spare = sorted(set(login.cpus) - set(used)) if login and used else []
    return spare[: len(used)] if spare and len(spare) >= len(used) else None


def require_still_free(context: Context, server: Server, room: Room, places: list[int]) -> None:
    """Before each round, since others may have taken what was free at the approval."""
    if (memory := Memory.of(context, server)).fits < len(places):
        raise ToolError(f"The room for copies is gone. {memory.words}")
    wanted = [index for place in places for index in room.cards[place]] if room.cards else []
    taken = {user.uuid for user in list_users(context)} if wanted else set()
    for card in (each for each in gpu.sample(context) if each.index in wanted) if wanted else ():
        if room.card_mib and _spare_mib(card) < wanted.count(card.index) * room.card_mib:
            raise ToolError(
                f"The room for copies is gone: GPU {card.index} can spare {_spare_mib(card)} MiB."
            )
        if not room.card_mib and (card.uuid in taken or _is_in_use(card)):
            raise ToolError(f"The room for copies is gone: GPU {card.index} is in use now.")

"""Changing files, so that a reader sees the old state or the new and a crash leaves one of them."""

from __future__ import annotations

import os
import shutil
import stat
from base64 import b64decode
from contextlib import suppress

from .base import OperationError, changing, existing, resolve
from .reading import digest

ACL = "system.posix_acl_access"


def replace(path: str, data: str | None, expect: str | None, mode: int | None) -> None:
    path = os.path.realpath(resolve(path))
    with changing:
        found = digest(path)
        if found != expect:
            what = "is gone" if found is None else "already exists" if expect is None else "has changed"
            raise OperationError(f"{path} {what} since it was read, so it was left alone. Read it again.")
        if data is not None:
            os.makedirs(os.path.dirname(path), exist_ok=True)
            _write_atomically(path, b64decode(data), mode, os.stat(path) if found else None)
        elif found:
            os.unlink(path)
            _sync_folder(os.path.dirname(path))


def save(path: str, data: str) -> None:
    with changing:
        write_private(resolve(path), b64decode(data))


def write_private(path: str, data: bytes) -> None:
    make_private_folder(os.path.dirname(path))
    _write_atomically(path, data, 0o600, None)


def make_private_folder(path: str) -> None:
    if not os.path.isdir(path):
        make_private_folder(os.path.dirname(path))
        with suppress(FileExistsError):
            os.mkdir(path, 0o700)
        _sync_folder(os.path.dirname(path))


def link_tree(source: str, destination: str, files: dict[str, str]) -> None:
    source, destination = existing(source), resolve(destination)
    for name in files:
        if {"", ".", ".."} & set(name.split("/")):
            raise OperationError(f"{name!r} is not a path inside the folder.")
    with changing:
        if os.path.lexists(destination):
            raise OperationError(f"{destination} already exists. Choose another name.")
        os.makedirs(os.path.dirname(destination), exist_ok=True)
        draft = _temporary_beside(destination)
        try:
            _mirror(source, draft, {name: b64decode(data) for name, data in files.items()})
            os.rename(draft, destination)
        except BaseException:
            shutil.rmtree(draft, ignore_errors=True)
            raise
        _sync_folder(os.path.dirname(destination))


def _mirror(source: str, folder: str, files: dict[str, bytes]) -> None:
    """A subfolder that holds one of `files` is mirrored too: writing into a link would change `source`."""
    names = os.listdir(source) if os.path.isdir(source) else []
    os.mkdir(folder)
    own = {name.split("/")[0] for name in files}
    for name in set(names) - own:
        os.symlink(os.path.join(source, name), os.path.join(folder, name))
    for name in own:
        if name in files:
            _write_atomically(os.path.join(folder, name), files[name], None, None)
        else:
            inner = {key[len(name) + 1 :]: data for key, data in files.items() if key.startswith(name + "/")}
            _mirror(os.path.join(source, name), os.path.join(folder, name), inner)


def remove_tree(path: str) -> None:
    path = resolve(path)
    with changing:
        if os.path.islink(path):
            raise OperationError(f"{path} is a link, not a folder of ours, so it was left alone.")
        if os.path.exists(path):
            shutil.rmtree(path)


def _write_atomically(path: str, data: bytes, mode: int | None, old: os.stat_result | None) -> None:
    if mode is None and old:
        mode = stat.S_IMODE(old.st_mode)
    temporary = _temporary_beside(path)
    try:
        descriptor = os.open(
            temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666 if mode is None else 0o600
        )
        with open(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            if old:
                _keep_owner(descriptor, old, path)
                _keep_attributes(descriptor, path)
            if mode is not None:
                os.fchmod(descriptor, mode)  # after the owner, whose change clears set-id bits
            os.fsync(descriptor)
        os.rename(temporary, path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, path) from None
    finally:
        with suppress(OSError):
            os.unlink(temporary)
    _sync_folder(os.path.dirname(path))


def _keep_owner(descriptor: int, old: os.stat_result, path: str) -> None:
    new = os.fstat(descriptor)
    if (new.st_uid, new.st_gid) != (old.st_uid, old.st_gid):
        try:
            os.fchown(descriptor, old.st_uid, old.st_gid)
        except PermissionError:
            raise OperationError(
                f"Replacing {path} would change its owner (uid {old.st_uid}, gid {old.st_gid}), so it was "
                "left alone. Log in as that user, or pass --exec-prefix 'sudo -n -u USER'."
            ) from None


def _keep_attributes(descriptor: int, path: str) -> None:
    """The ACL is one. A new file may have been given its folder's default, which the old one did not have."""
    try:
        old, new = os.listxattr(path), os.listxattr(descriptor)
    except (OSError, AttributeError):  # this file system, or this Python, knows of none
        return
    if ACL in new and ACL not in old:
        os.removexattr(descriptor, ACL)
    for name in old:
        try:
            os.setxattr(descriptor, name, os.getxattr(path, name))
        except OSError:
            if name == ACL:
                raise  # others, such as a security label, may be the kernel's to set


def _temporary_beside(path: str) -> str:
    return os.path.join(os.path.dirname(path), ".orchestrator-" + os.urandom(6).hex())


def _sync_folder(path: str) -> None:
    with suppress(OSError):  # some network file systems cannot
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)

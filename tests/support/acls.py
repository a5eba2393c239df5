"""POSIX ACLs in the kernel's own form, so that no setfacl is needed."""

import os
import struct

ACL = "system.posix_acl_access"
NOBODY_IN_PARTICULAR = 0xFFFFFFFF


def let_read(path, uid):
    owner, named_user, group, mask, others = 1, 2, 4, 16, 32
    entries = [(owner, 6), (named_user, 4), (group, 0), (mask, 4), (others, 0)]
    packed = [
        struct.pack("<HHI", tag, rights, uid if tag == named_user else NOBODY_IN_PARTICULAR)
        for tag, rights in entries
    ]
    os.setxattr(path, ACL, struct.pack("<I", 2) + b"".join(packed))


def of(path):
    return os.stat(path).st_mode, os.getxattr(path, ACL)

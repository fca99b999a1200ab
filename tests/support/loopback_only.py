"""Run inside `unshare --net`: raises the loopback interface, then becomes the given command.

torch's rendezvous server listens on every interface, so it gets a network that has no other.
"""

import fcntl
import os
import socket
import struct
import sys

SET_FLAGS, UP = 0x8914, 0x1

with socket.socket() as handle:
    fcntl.ioctl(handle, SET_FLAGS, struct.pack("16sH22x", b"lo", UP))
os.execv(sys.argv[1], sys.argv[1:])

"""crowd.py PORT COUNT: holds connections to 127.0.0.1:PORT that never get anywhere, for a minute."""
import os
import resource
import socket
import sys
import time

OPENINGS = [
    lambda: b"",
    lambda: os.urandom(200),
    lambda: b"RSPD\x01\x00",  # part of a join
    lambda: b"\x16\x03\x01\x40\x00\x01\x01\xff\x00" + bytes(16380) + b"\x16",  # of a long hello
]

resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
held = []
for index in range(int(sys.argv[2])):
    held.append(socket.create_connection(("127.0.0.1", int(sys.argv[1]))))
    try:
        held[-1].sendall(OPENINGS[index % len(OPENINGS)]())
    except OSError:
        pass
print("open", flush=True)
time.sleep(60)

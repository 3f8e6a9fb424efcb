"""occurs.py PID TEXT: prints how often TEXT is in the writable memory of a test's own daemon."""
import sys

count = 0
with open(f"/proc/{sys.argv[1]}/maps") as maps, open(f"/proc/{sys.argv[1]}/mem", "rb", 0) as memory:
    for line in maps:
        span, access = line.split()[:2]
        if access.startswith("rw"):
            start, end = (int(address, 16) for address in span.split("-"))
            memory.seek(start)
            count += memory.read(end - start).count(sys.argv[2].encode())
print(count)

"""hostile.py SECONDS: its thread, file and function have names that would be commands anywhere."""

import ctypes
import sys
import time

NAME = b"\033[2J;\n<b>\xff\""
TEXT = "</script><img src=x onerror=alert(1)>\033]0;title\007;\n\u202e/*DATA*/"


def work():
    end = time.monotonic() + float(sys.argv[1])
    while time.monotonic() < end:
        sum(range(10000))


ctypes.CDLL(None).prctl(15, NAME)
work.__code__ = work.__code__.replace(co_name=TEXT, co_qualname=TEXT, co_filename=TEXT)
work()

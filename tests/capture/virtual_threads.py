"""Stands in for both `time` and `threading`, so that load and speed can change nothing.

One thread runs at a time, until it waits. When all wait, the clock jumps to the first deadline.
"""

import math
import threading


class VirtualThreads:
    current_thread = staticmethod(threading.current_thread)

    def __init__(self):
        self.now_ns = 10**12
        self._turn = threading.Condition()
        self._running = threading.current_thread()
        self._waiting = {}  # thread: (whether it may go on, its deadline)

    def perf_counter_ns(self):
        self.now_ns += 1000
        return self.now_ns

    def perf_counter(self):
        return self.perf_counter_ns() / 1e9

    monotonic = perf_counter

    def sleep(self, seconds):
        self.wait_for(lambda: False, seconds)

    def wait_for(self, is_ready, timeout_s):
        with self._turn:
            deadline_ns = self.now_ns + math.ceil(timeout_s * 1e9)
            self._waiting[threading.current_thread()] = (is_ready, deadline_ns)
            self._pass_turn()
        self._await_turn()
        return is_ready()

    def finish(self):
        assert self.wait_for(lambda: set(self._waiting) <= {threading.main_thread()}, 15)

    def Event(self):
        return _Signal(self)

    Condition = Event

    def Thread(self, *, target, args=(), **options):
        def run():
            self._await_turn()
            try:
                target(*args)
            finally:
                ended.set()
                with self._turn:
                    self._pass_turn()

        ended, thread = self.Event(), threading.Thread(target=run, **options)
        self._waiting[thread] = (lambda: True, 0)
        thread.join = ended.wait
        return thread

    def _await_turn(self):
        with self._turn:
            self._turn.wait_for(lambda: self._running is threading.current_thread())

    def _pass_turn(self):
        due_ns = {t: 0 if is_ready() else at_ns for t, (is_ready, at_ns) in self._waiting.items()}
        self._running = min(due_ns, key=due_ns.get)
        self.now_ns = max(self.now_ns, due_ns[self._running])
        del self._waiting[self._running]
        self._turn.notify_all()


class _Signal:
    """An event or a condition. It needs no lock, as no thread runs beside another."""

    def __init__(self, threads):
        self._threads, self._is_set, self._notices = threads, False, 0

    def __enter__(self):
        return self

    def __exit__(self, *error):
        pass

    def is_set(self):
        return self._is_set

    def set(self):
        self._is_set = True

    def clear(self):
        self._is_set = False

    def notify_all(self):
        self._notices += 1

    def wait(self, timeout_s):
        seen = self._notices
        return self._is_set or self._threads.wait_for(
            lambda: self._is_set or self._notices > seen, timeout_s
        )

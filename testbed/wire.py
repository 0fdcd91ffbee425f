"""A link between two loopback ports that counts its bytes, and can be cut."""

import asyncio
import threading
from contextlib import suppress

from corrfl_stream.demo.processes import free_ports


class Wire:
    def __init__(self, to_port=None):
        (self.port,), self.to_port = free_ports(0), to_port
        self.up_bytes = self.down_bytes = self.connections = 0
        self.is_cut = False
        """Like a pulled cable, it then swallows all, and closes nothing."""

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._server = self._loop.run_until_complete(asyncio.start_server(self._join, "127.0.0.1", self.port))
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._end(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _end(self):
        self._server.close()
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)

    async def _join(self, near_reader, near_writer):
        self.connections += 1
        writers = [near_writer]
        with suppress(OSError, asyncio.CancelledError):
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self.to_port)
            writers.append(far_writer)
            await asyncio.gather(
                self._carry(near_reader, far_writer, "up_bytes"),
                self._carry(far_reader, near_writer, "down_bytes"),
            )
        for writer in writers:
            writer.close()

    async def _carry(self, reader, writer, counter):
        broken = False
        while data := await reader.read(65536):
            # A stream that has lost bytes can never go on.
            if not (broken := broken or self.is_cut):
                setattr(self, counter, getattr(self, counter) + len(data))
                writer.write(data)
                await writer.drain()
        writer.close()

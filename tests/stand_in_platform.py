"""A messaging platform for Hermes' gateway, as a Hermes plugin. Its people are a test at the end of a loopback socket.

Each line in either direction is a JSON list: the person, and the text.
"""

import asyncio
import json
import os

from gateway.config import Platform
from gateway.platforms.base import BasePlatformAdapter, MessageEvent, SendResult


class Adapter(BasePlatformAdapter):
    MAX_MESSAGE_LENGTH = 600

    def __init__(self, config):
        super().__init__(config, Platform("standin"))

    async def connect(self, *, is_reconnect=False):
        reader, self.writer = await asyncio.open_connection("127.0.0.1", int(os.environ["STANDIN_PORT"]))
        self.listener = asyncio.create_task(self.listen(reader))
        self._mark_connected()
        return True

    async def listen(self, reader):
        async for line in reader:
            person, text = json.loads(line)
            while self._active_sessions:  # during a turn, Hermes would take a command for an interruption
                await asyncio.sleep(0.05)
            await self.handle_message(MessageEvent(text, source=self.build_source(person, user_id=person)))

    async def disconnect(self):
        self.listener.cancel()
        self.writer.close()

    async def send(self, chat_id, content, reply_to=None, metadata=None):
        self.writer.write(json.dumps([chat_id, content]).encode() + b"\n")
        return SendResult(success=True, message_id="1")

    async def get_chat_info(self, chat_id):
        return {"name": chat_id, "type": "dm"}


def register(ctx):
    ctx.register_platform("standin", "Stand-in", Adapter, lambda: True, allowed_users_env="STANDIN_ALLOWED_USERS")

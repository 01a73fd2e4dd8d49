"""A refund that cannot be paid twice. PAYMENTS_URL is a payment API that honours the header Idempotency-Key."""

import os

import aiohttp
from pydantic import BaseModel

from wayline import App, Context

app = App()


class Refund(BaseModel):
    order: str
    cents: int


async def pay(refund: Refund, idempotency_key: str) -> str:
    url, headers = f"{os.environ['PAYMENTS_URL']}/refunds", {"Idempotency-Key": idempotency_key}
    async with aiohttp.request("POST", url, json=refund.model_dump(), headers=headers, raise_for_status=True) as reply:
        return (await reply.json())["id"]


@app.agent
async def refund(request: Refund, ctx: Context) -> str:
    return await ctx.once("refund", pay, request, ctx.idempotency_key(request.order), key=request.order)

"""What Wayline costs when little happens, and when much waits: `python -m benchmarks.footprint`."""

import asyncio

import uvloop

from benchmarks.harness import cpu_seconds, deployed, local_servers, resident_mb
from benchmarks.workload import text
from tests.stack import until
from wayline import App, ask

app = App()
MANY = 10_000
IDLE_SECONDS = 15


async def echo(value: str):
    return value


for number in range(18):
    app.agent(echo, name=f"echo{number}")


@app.agent
async def question(value: str):
    return ask(value)


@app.agent(concurrency=MANY)
async def hold(value: str):
    await asyncio.sleep(3600)


async def main():
    async with local_servers() as servers, deployed(servers, "benchmarks.footprint", grace_seconds=0) as stack:
        client, [worker] = stack.client(), stack.workers
        await client.run("echo0", "hello")
        await asyncio.sleep(3)
        before = cpu_seconds(servers, stack)
        await asyncio.sleep(IDLE_SECONDS)
        after = cpu_seconds(servers, stack)
        shares = [f"{part} {(after[part] - before[part]) / IDLE_SECONDS:.1%}" for part in list(after)[1:]]
        print(f"idle with {len(app.agents)} agents, of one core:", ", ".join(shares))

        def connections():
            return stack.sql("SELECT count(*) FROM pg_stat_activity WHERE application_name = 'wayline'")[0][0]

        waiting = []
        for _ in range(4):
            waiting += await asyncio.gather(*(client.run("question", text(number)) for number in range(MANY)))
            print(f"{len(waiting):,} waiting tasks: worker {resident_mb(worker):.0f} MB, {connections()} connections")

        for part in (stack.api_process, worker, servers.postgres, *servers.brokers):
            part.kill()
        for server in (servers.postgres, *servers.brokers):
            server.start()
        _, worker = await asyncio.gather(stack.spawn_api(), stack.spawn_worker("benchmarks.footprint"))
        client = stack.client()
        for part in range(0, MANY, 250):
            answered = await asyncio.gather(*(client.answer(task.id, 2, "yes") for task in waiting[part : part + 250]))
            assert {task.result for task in answered} == {"yes"}
        assert stack.sql("SELECT count(*) FROM tasks WHERE status = 'waiting'") == [(len(waiting) - MANY,)]
        print(f"after kill -9 of every process and server: all still waited, and {MANY:,} were answered")

        await asyncio.gather(*(client.submit("hold", text(number)) for number in range(MANY)))
        await until(lambda: stack.sql("SELECT count(lease) FROM steps") == [(MANY,)])
        await asyncio.sleep(1)
        print(f"{MANY:,} steps in flight: worker {resident_mb(worker):.0f} MB")


if __name__ == "__main__":
    uvloop.run(main())

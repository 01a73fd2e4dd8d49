"""A worker's own port, for Prometheus and for health checks. It answers from the event loop that runs the steps."""

from collections.abc import Callable

from aiohttp import web
from prometheus_client.core import Metric

from wayline.agents.worker.worker import Worker
from wayline.process import listen, url_of
from wayline.telemetry.metrics import MEDIA_TYPE, counter, gauge, page
from wayline.telemetry.tally import AgentTally


class Monitored:
    """Runs a worker, and serves /metrics, /healthz and /readyz until it has ended. Port 0 takes a free one."""

    def __init__(self, worker: Worker, host: str, port: int) -> None:
        self._worker = worker
        self._socket = listen(host, port, "--metrics-")
        self.url = url_of(host, self._socket)
        self._ready = False
        # Prometheus sees no increase in a series that starts at 1.
        worker.engine.tally.agents.update({name: AgentTally() for name in worker.agents})

    def stop(self) -> None:
        self._ready = False
        self._worker.stop()

    async def run(self, ready: Callable[[], object] = lambda: None) -> None:
        def started() -> None:
            self._ready = True
            ready()

        app = web.Application()
        app.router.add_get("/metrics", self._metrics)
        app.router.add_get("/healthz", self._healthz)
        app.router.add_get("/readyz", self._readyz)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
        await runner.setup()
        try:
            await web.SockSite(runner, self._socket).start()
            await self._worker.run(started)
        finally:
            await runner.cleanup()

    async def _healthz(self, _: web.Request) -> web.Response:
        return web.json_response({"status": "ok"})

    async def _readyz(self, _: web.Request) -> web.Response:
        status = "ok" if self._ready else "starting or stopping"
        return web.json_response({"status": status}, status=200 if self._ready else 503)

    async def _metrics(self, _: web.Request) -> web.Response:
        return web.Response(body=page(self._worker.engine.tally, self._own()), headers={"Content-Type": MEDIA_TYPE})

    def _own(self) -> list[Metric]:
        lanes = self._worker.lanes.items()
        running = {name: lane.running for name, lane in lanes}
        capacity = {name: lane.agent.concurrency for name, lane in lanes}
        rescues = {name: lane.rescued for name, lane in lanes}
        critical = {name: lane.critical for name, lane in lanes}
        deadlocks = {name: self._worker.gate.holdings.deadlocks[name] for name, _ in lanes}
        return [
            gauge("wayline_steps_running", "Steps in flight.", "agent", running),
            gauge("wayline_steps_capacity", "Steps that may be in flight.", "agent", capacity),
            counter("wayline_rescues_total", "Steps taken from Postgres, as no trigger came.", "agent", rescues),
            counter("wayline_critical_errors_total", "Steps that met a critical error.", "agent", critical),
            counter("wayline_deadlocks_total", "Steps that were stopped to break a deadlock.", "agent", deadlocks),
        ]

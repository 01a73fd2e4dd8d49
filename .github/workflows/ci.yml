name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  tests:
    name: Checks and tests, on testcontainers
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Require Docker, without which the tests would start local servers instead
        run: docker info
      - run: bash .ci/run

  compose:
    name: The compose file
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v4
      - run: docker compose up --build --wait --scale worker=2
      - name: The API wants its key, and the workers register their agents
        run: |
          api=http://127.0.0.1:8000
          curl --fail --silent --show-error "$api/readyz"
          test "$(curl --silent --output /dev/null --write-out '%{http_code}' "$api/tasks")" = 401
          key=$(docker compose exec -T api cat /secrets/api-key)
          for _ in $(seq 30); do
            curl --fail --silent --header "Authorization: Bearer $key" "$api/agents" | grep security && exit 0
            sleep 1
          done
          exit 1
      - name: A task runs through the demo's agents
        timeout-minutes: 2
        run: |
          docker compose exec -T api wayline submit review 'eval(input())' --id smoke --wait > verdict.json
          jq --exit-status '.verdict == "changes requested" and .findings[0].rule == "S307"' verdict.json
          docker compose exec -T api wayline status smoke
      - name: Prometheus scrapes the API and both workers, and Grafana has the dashboard
        timeout-minutes: 5
        run: |
          docker compose --profile monitoring up --detach --scale worker=2
          until curl --silent 'http://127.0.0.1:9090/api/v1/query?query=sum(up)' | jq --exit-status --null-input 'input.data.result[0].value[1] == "3"'; do sleep 2; done
          until curl --fail --silent --output /dev/null http://127.0.0.1:3000/api/dashboards/uid/wayline; do sleep 2; done
          docker compose exec -T --workdir /etc/prometheus prometheus promtool test rules alerts.test.yml
      - name: Nothing of ours runs as root
        run: test "$(docker compose exec -T api id -u)" != 0
      - if: failure()
        run: docker compose logs
      - if: always()
        run: docker compose --profile monitoring down --volumes

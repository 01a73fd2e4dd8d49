FROM python:3.13-slim

ENV PYTHONUNBUFFERED=1

COPY pyproject.toml constraints.txt README.md LICENSE /src/
COPY wayline /src/wayline
RUN pip install --no-cache-dir --constraint /src/constraints.txt "/src[otel]" && rm -r /src

# A new volume takes its owner from the folder that it is mounted on.
RUN useradd --uid 10001 --create-home wayline && install -d -o wayline -g wayline /app /secrets
USER 10001
WORKDIR /app

EXPOSE 8000
CMD ["wayline", "api", "--host", "0.0.0.0", "--port", "8000"]

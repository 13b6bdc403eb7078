FROM python:3.13-slim
WORKDIR /src
COPY pyproject.toml README.md LICENSE ./
COPY sqlmine sqlmine
COPY sql sql
COPY migrations migrations
RUN pip install --no-cache-dir .
COPY docker/set_up.py docker/join_nodes.sql /set-up/
USER nobody
ENTRYPOINT ["python", "/set-up/set_up.py"]

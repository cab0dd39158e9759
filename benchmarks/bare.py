"""The least that a FastAPI application can do, as the baseline for pages and for saving."""

import os
import sqlite3
import threading

from fastapi import FastAPI
from fastapi.responses import HTMLResponse
from jinja2 import Environment
from pydantic import BaseModel
from sqlalchemy import create_engine
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column

app = FastAPI()
page = Environment(autoescape=True).from_string(
    "<!doctype html><title>Bare</title><ul>{% for n in numbers %}<li>{{ n }}</li>{% endfor %}</ul>"
)
lock = threading.Lock()
database = sqlite3.connect(os.environ["BARE_DATABASE"], check_same_thread=False)
database.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; CREATE TABLE rows (body TEXT)")
engine = create_engine(f"sqlite:///{os.environ['BARE_DATABASE']}")


class Base(DeclarativeBase):
    pass


class Saved(Base):
    __tablename__ = "rows"
    rowid: Mapped[int] = mapped_column(primary_key=True)
    body: Mapped[str]


class Volumes(BaseModel):
    rectum_cc: float
    ctv_cc: float
    overlap_cc: float


@app.get("/healthz")
def show():
    return HTMLResponse(page.render(numbers=range(20)))


@app.post("/rows", status_code=201)
def save(volumes: Volumes):
    with lock, database:
        return {"id": database.execute("INSERT INTO rows VALUES (?)", [volumes.model_dump_json()]).lastrowid}


@app.post("/orm-rows", status_code=201)
def save_with_sqlalchemy(volumes: Volumes):
    with Session(engine, expire_on_commit=False) as session:
        session.add(row := Saved(body=volumes.model_dump_json()))
        session.commit()
        return {"id": row.rowid}

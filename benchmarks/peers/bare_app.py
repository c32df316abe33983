"""The least that FastAPI can do to answer a value query: no storage, no checks."""

import os

import numpy as np
from fastapi import FastAPI, Request

app = FastAPI()
weights = np.load(os.environ["WEIGHTS"])


@app.get("/value")
async def value(phi: str):
    return {"value": float(np.array(phi.split(","), dtype=float) @ weights)}


@app.post("/value")
async def values(request: Request):
    return {"values": (np.array((await request.json())["phi"]) @ weights).tolist()}

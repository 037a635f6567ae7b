"""A made-up GSD milestone of three phases, and GSD's own tools."""

import json
import os
import subprocess

from tests.support.programs import environment, tool

ROADMAP = """# Roadmap: Shop

My own words about Phase 1: keep them.

## Phases

- [ ] **Phase 1: Basket** - Hold the goods
- [ ] **Phase 2: Till** - Take the money
- [ ] **Phase 3: Receipt** - Print it

## Phase Details

### Phase 1: Basket
**Goal**: A basket holds goods
**Depends on**: Nothing (first phase)
**Requirements**: [SHOP-01, SHOP-04]
**Plans:** 1 plan

Plans:
- [ ] 01-01-PLAN.md — The basket

### Phase 2: Till
**Goal**: The till adds up
**Depends on**: Phase 1
**Requirements**: SHOP-02
**Plans:** TBD

### Phase 3: Receipt
**Goal**: A receipt is printed
**Depends on**: Phase 2
**Requirements**: SHOP-03
**Plans:** 1 plan

Plans:
- [ ] 03-01: The receipt

## Progress

| Phase | Plans Complete | Status | Completed |
|-------|----------------|--------|-----------|
| 1. Basket | 0/1 | Not started | - |
| 2. Till | 0/TBD | Not started | - |
| 3. Receipt | 0/1 | Not started | - |
"""
REQUIREMENTS = """# Requirements

## v1 Requirements

- [ ] **SHOP-01**: A basket
- [ ] **SHOP-02**: A till
- [ ] **SHOP-03**: A receipt
- [ ] **SHOP-04**: Coupons

## Traceability

| Requirement | Phase | Status |
|-------------|-------|--------|
| SHOP-01 | Phase 1 | Pending |
| SHOP-02 | Phase 2 | Pending |
| SHOP-03 | Phase 3 | Pending |
| SHOP-04 | Phase 1 | Deferred |
"""
STATE = """---
gsd_state_version: '1.0'
current_phase: 1
current_phase_name: Basket
status: executing
progress:
  total_phases: 3
  completed_phases: 0
  percent: 0
---

# Project State

## Current Position

Phase: 1 of 3 (Basket)
Plan: 0 of 1 in current phase
Status: Ready to execute
Last activity: 2020-01-01 — Planned

Progress: [░░░░░░░░░░] 0%

### Decisions

Status: this line is mine.

## Session Continuity

Stopped at: Planning
"""
STATE_FILES = {".planning/ROADMAP.md": ROADMAP, ".planning/REQUIREMENTS.md": REQUIREMENTS, ".planning/STATE.md": STATE}


def plan_for(name, command, requirement="", more=""):
    """A plan that is to make the file `name`."""
    return f"""---
wave: 1
depends_on: []
files_modified: [{name}]
requirements: [{requirement}]
---
<objective>Make the {name}</objective>
<tasks><task type="auto"><name>Make it</name><verify><automated>{command}</automated>{more}</verify></task></tasks>
"""


# The second phase has no folder.
MILESTONE = STATE_FILES | {
    ".planning/PROJECT.md": "# Shop\n",
    ".planning/phases/01-basket/01-01-PLAN.md": plan_for("basket", "grep -q right basket"),
    ".planning/phases/03-receipt/03-01-PLAN.md": plan_for("receipt", "test -f till\ngrep -q right receipt"),
}
TILL_PLAN = plan_for("till", "test -f basket\ngrep -q right till", "SHOP-02")


def gsd_package():
    return tool("gsd/node_modules/@opengsd/gsd-core", "gsd")


def gsd(folder, *args):
    """What a query of GSD's tools answers."""
    command = ["node", gsd_package() / "gsd-core/bin/gsd-tools.cjs", "query", *args]
    done = subprocess.run(command, cwd=folder, env=environment(PATH=os.environ["PATH"]), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)

"""The rows of the learning benchmark's tables."""

from concurrent.futures import ThreadPoolExecutor
from statistics import fmean

from learners.cases import Case, insertion, site
from learners.jobs import Jobs, Learned, Result

_TRIAL_SEED = 100
HEADERS = {
    "base": ("Site", "Method", "Success", "Mean cycle", "Faults"),
    "task": ("Site", "Learner", "Minutes", "Success", "By seed", "Mean cycle", "Without", "Faults"),
    "joints": ("Site", "Nominal", "Without", "With", "By seed", "Gap closed", "Faults"),
}


def learned(jobs: Jobs, case: Case, seed: int) -> Learned:
    """Train a case with one seed, or return the cached result."""
    return jobs.learn(case.deployment, case.site, case.learner, case.minutes, seed)


def base_row(jobs: Jobs, name: str, method: str) -> list[str]:
    """Return the cells of a row for the policy with no residual, on a shipped site."""
    result = jobs.trials(insertion(), site(name), method, _TRIAL_SEED)
    title = "base" if method == "none" else "base with search"
    return [name, title, _share([result]), _cycle([result]), _faults([result])]


def row(jobs: Jobs, case: Case) -> list[str]:
    """Train and evaluate a case with each of its seeds, and return the cells of its row."""
    deployment = case.eval_deployment or case.deployment
    eval_site = case.eval_site or case.site

    def evaluate(seed: int) -> Result:
        """With a baseline, all seeds get its trials. Otherwise each gets different parts."""
        offset = 0 if case.baseline else seed
        return jobs.trials(deployment, eval_site, learned(jobs, case, seed), _TRIAL_SEED + offset)

    with ThreadPoolExecutor(len(case.seeds)) as pool:
        results = list(pool.map(evaluate, case.seeds))
    without = case.baseline and jobs.trials(deployment, eval_site, case.baseline, _TRIAL_SEED)
    if case.learner != "tracking":
        seeds = ", ".join(str(result["successes"]) for result in results)
        baseline = _share([without]) if without else ""
        figures = [_share(results), seeds, _cycle(results), baseline, _faults(results)]
        return [case.name, case.learner, f"{case.minutes:g}", *figures]
    nominal = jobs.trials(deployment, case.nominal or eval_site, "none", _TRIAL_SEED)
    best, before, *after = map(_error, (nominal, without or nominal, *results))
    closed = f"{(before - fmean(after)) / (before - best):.0%}" if case.nominal else ""
    errors = [f"{error:.2f}" for error in (best, before, fmean(after))]
    return [case.name, *errors, ", ".join(f"{x:.2f}" for x in after), closed, _faults(results)]


def _error(result: Result) -> float:
    """Return the error in mm, or for a walk in mm/s."""
    metrics = result["metrics"]
    return 1000 * metrics.get("median_error_m", metrics.get("velocity_rmse"))


def _share(results: list[Result]) -> str:
    successes = sum(result["successes"] for result in results)
    episodes = sum(result["episodes"] for result in results)
    return f"{successes} of {episodes}"


def _cycle(results: list[Result]) -> str:
    timed = [result for result in results if result["successes"]]
    seconds = sum(result["mean_cycle_s"] * result["successes"] for result in timed)
    return f"{seconds / sum(result['successes'] for result in timed):.3f} s" if timed else "-"


def _faults(results: list[Result]) -> str:
    return str(sum(sum(result["faults"].values()) for result in results))

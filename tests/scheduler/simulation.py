"""A build of upstream's shape with no clock and no process, under the real budget and estimate."""

from dataclasses import dataclass, field
from pathlib import PurePath

from rebuild.plan.estimate import File, Work, forecast
from rebuild.scheduler.budget import job_for, next_start

CONFIGURING_SECONDS = CHECKING_SECONDS = 2
LAST = "TensorMath.c"


def worst_error(said, whole):
    """`said` has moments, each with its seconds left. From a tenth of the build on.

    Against a vanishing rest any error is endless, so the rest counts as a tenth at least.
    """
    return max(
        abs(left - (whole - now)) / max(whole - now, whole / 10)
        for now, left in said
        if left is not None and now >= whole / 10
    )


@dataclass
class Package:
    """`due` has the real seconds of each file, and `running` the start and end of each job."""

    step: object
    place: int
    configured_at: int
    due: dict
    running: dict = field(default_factory=dict)
    ended: list = field(default_factory=list)

    def jobs(self, budget):
        """TensorMath.c belongs to a library that needs all the others."""
        names = [name for name in self.due if name != LAST] or ([] if self.running else self.due)
        return [job_for("compile", n, self.step.specification, self.place, budget) for n in names]

    def end_jobs(self, now):
        for job, (start, end) in list(self.running.items()):
            if end <= now:
                del self.running[job]
                self.ended.append(
                    File(job.seconds, "done" if end > start else "cached", end - start)
                )

    def work(self, now):
        if now < self.configured_at:
            return Work()
        running = [File(job.seconds, "running", now - at) for job, (at, _) in self.running.items()]
        due = [File(self.step.specification.seconds_for(name)) for name in self.due]
        return Work([*self.ended, *running, *due], is_listed=True)


def simulate(plan, times):
    """`times` has the seconds for each file of each package; 0 is a hit of ccache.

    Returns the seconds of the whole, and moments with their forecasts.
    """
    begun, ended, said, ticks = {}, set(), [], 0
    while len(ended) < len(plan.work):
        now = ticks / 2
        for place, step in enumerate(plan.work):
            if step.name not in begun and ended.issuperset(step.waits_for):
                due = {PurePath(name).name: s for name, s in times.get(step.name, {}).items()}
                begun[step.name] = Package(step, place, now + CONFIGURING_SECONDS, due)
        active = [each for each in begun.values() if now >= each.configured_at]
        for each in active:
            each.end_jobs(now)
            if not (each.due or each.running) and ended.issuperset(each.step.links_after):
                ended.add(each.step.name)
        _start_jobs(active, plan.budget, now)
        if now % (40 // plan.budget.cores) == 0:
            said.append((now, forecast(plan, {n: p.work(now) for n, p in begun.items()}, ended)))
        ticks += 1
    return now + CHECKING_SECONDS, said


def _start_jobs(packages, budget, now):
    running = [(job, 1) for each in packages for job in each.running]
    if len(running) == budget.cores:
        return
    waiting = {job: each for each in packages for job in each.jobs(budget)}
    while start := next_start(waiting, running, budget):
        package = waiting.pop(job := start[0])
        package.running[job] = now, now + package.due.pop(job.file)
        running.append(start)

"""What every operator shares: its form, a job that outlives the tab, progress, errors and the result's page."""

from collections.abc import Iterator
from threading import Thread
from typing import Any, ClassVar

import fiftyone.operators as foo
from fiftyone.operators import ExecutionContext, types

import wildfo
from wildfo import progress, store
from wildfo.display import Result
from wildfo.store import appearance

from . import jobs, page
from .forms import Form
from .jobs import Job


class Step(foo.Operator):
    """One of wildfo's verbs, under the same name. A subclass's docstring is its description in the App."""

    verb: ClassVar[str]
    label: ClassVar[str]
    changes: ClassVar[bool] = True
    """It writes to the dataset, so the App must reload."""
    long: ClassVar[bool] = True
    """It can be scheduled for the worker."""
    trains: ClassVar[bool] = False
    """It is scheduled by default."""
    needs_torch: ClassVar[bool] = False
    """Its form does without the verb's defaults: importing the verb would stall the App for seconds."""

    def ask(self, form: Form) -> None:
        """Add the verb's arguments to the form. A WildfoError becomes the reason why the step cannot run."""
        form.whole_dataset()

    def call(self, form: Form) -> Result:
        return getattr(wildfo, self.verb)(*form.target, **form.options)

    def buttons(self, form: Form, result: Any) -> list[page.Block]:
        """What to do next."""
        return []

    def afterwards(self, form: Form, result: Any) -> Iterator[object]:
        """Requests to the App, once it has the new data. By default it shows the saved view that a result names."""
        if name := getattr(result, "view", None):
            yield form.ctx.ops.set_view(form.dataset.load_saved_view(name))

    def dataset_name(self, form: Form) -> str:
        return form.ctx.dataset_name or ""

    @property
    def config(self) -> foo.OperatorConfig:
        return foo.OperatorConfig(
            name=self.verb,
            label=f"wildfo: {self.label}",
            description=type(self).__doc__,
            dynamic=True,
            execute_as_generator=True,
            allow_delegated_execution=self.long,
            default_choice_to_delegated=self.trains,
            resolve_execution_options_on_change=False,
            view_target=False,
        )

    def resolve_input(self, ctx: ExecutionContext) -> types.Property:
        view = types.View(label=self.label, description=type(self).__doc__)
        return types.Property(self._form(ctx).inputs, view=view)

    def resolve_run_name(self, ctx: ExecutionContext) -> str:
        return self.label

    def execute(self, ctx: ExecutionContext) -> Iterator[object]:
        form = self._form(ctx)
        job, results = Job(self.label, self.dataset_name(form)), []

        def work() -> list[page.Block]:
            try:
                results.append(result := self.call(form))
            except wildfo.WildfoError as error:
                raise wildfo.WildfoError(form.reworded(str(error))) from error
            if self.changes and job.dataset:
                appearance.tidy(store.open_dataset(job.dataset))
            return [*page.of_result(result, form.reworded), page.row(*self.buttons(form, result))]

        if ctx.delegated:
            job.run(work, lambda job: ctx.set_progress(job.done / job.total if job.total else None, job.stage))
            if job.error:
                raise wildfo.WildfoError(job.error)
            return
        # FiftyOne stops asking a generator when its tab closes, and hides its exceptions. Hence a thread.
        thread = Thread(target=job.run, args=[work], daemon=True)
        thread.start()
        thread.join(progress.REPORT_SECONDS)
        while thread.is_alive():
            note = page.hint("You can close this window, or the tab. The job goes on, and wildfo's panels follow it.")
            yield self._output(ctx, [job.meter(), note], following=self.uri)
            thread.join(2 * progress.REPORT_SECONDS)
        yield self._output(ctx, job.blocks, title=self.label, outcome=job.state)
        if self.changes and ctx.dataset_name == job.dataset:
            yield ctx.ops.reload_dataset()
        for result in results if job.state == jobs.DONE else ():
            yield from self.afterwards(form, result)

    def _form(self, ctx: ExecutionContext) -> Form:
        form = Form(ctx, None if self.needs_torch else getattr(wildfo, self.verb, None))
        try:
            self.ask(form)
        except Exception as error:
            form.say(jobs.message(error), blocking=True)
        return form

    def _output(self, ctx: ExecutionContext, blocks: list[page.Block], **settings: Any) -> object:
        return ctx.ops.show_output(page.view(blocks, **settings).to_json(), {})

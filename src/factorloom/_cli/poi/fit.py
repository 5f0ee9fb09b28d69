"""`factorloom poi fit`."""

from factorloom._cli.flag_groups import with_flag_groups
from factorloom._cli.options import Json, ModelOutput, Quiet, Spark
from factorloom._cli.poi.settings import SettingFlags
from factorloom._cli.poi.source import CheckinSource
from factorloom._cli.recommenders.flags import StoreFlags
from factorloom._cli.results import print_result
from factorloom._poi.options import PLACES
from factorloom._poi.params import PlaceFit
from factorloom._runtime.files import check_output
from factorloom._runtime.messages import showing
from factorloom._runtime.run import Run


@with_flag_groups
def fit(
    source: CheckinSource,
    output: ModelOutput,
    stored: StoreFlags,
    options: PlaceFit,
    settings: SettingFlags,
    run: Run,
    spark: Spark = None,
    quiet: Quiet = False,
    as_json: Json = False,
) -> None:
    """Fit a place recommender to check-ins, and save it."""
    from factorloom._poi.data.checkins import Checkins
    from factorloom._poi.data.preparation import announce
    from factorloom._poi.recommender import Recommender, with_store
    from factorloom._recommend.live.changes import refuse_until

    check_output(output, *source.files)
    store_model = stored.model_name(PLACES, output)
    name = options.model.lower()
    arguments = run.changed() | settings.given(name)
    recommender = Recommender(
        name, split=options.split, tune=options.tune, min_visitors=options.min_visitors, **arguments
    )
    if spark:
        from factorloom.spark._recommenders import check_runs_on_spark, fit_tenmf
        from factorloom.spark._session import session

        check_runs_on_spark(recommender)
    with showing(not quiet):
        checkins = None
        if stored.store:
            refuse_until(source.until)
            checkins = with_store(source.open(), stored.store, store_model)
        visits, steps = source.read(filtered=False, checkins=checkins)
        announce(steps)
        if spark:
            with session(spark) as spark_session:
                fit_tenmf(recommender, Checkins(visits), spark_session)
        else:
            recommender.fit(Checkins(visits))
        recommender.save(output)
    print_result(recommender.describe() | recommender.fit_info_ | {"saved": str(output)}, as_json)

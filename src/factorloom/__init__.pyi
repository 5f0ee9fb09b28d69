# The public names. Type checkers read this file, and so does lazy-loader in `__init__.py`.

from . import errors as errors
from . import evaluation as evaluation
from . import keras as keras
from . import spark as spark
from . import tensor as tensor
from ._click.api import import_model as import_model
from ._click.api import open_data as open_data
from ._click.estimators import AutoClassifier as AutoClassifier
from ._click.estimators import AutoRegressor as AutoRegressor
from ._click.estimators import FFMClassifier as FFMClassifier
from ._click.estimators import FFMRegressor as FFMRegressor
from ._click.estimators import FMClassifier as FMClassifier
from ._click.estimators import FMRegressor as FMRegressor
from ._items.recommender import ItemRecommender as ItemRecommender
from ._loading import load as load
from ._poi.data.checkins import Checkins as Checkins
from ._poi.data.checkins import read_checkins as read_checkins
from ._poi.recommender import Recommender as Recommender
from ._poi.recommender import TenMF as TenMF

__version__: str

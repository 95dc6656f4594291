"""The regressors that an analyst could install instead. Each gives the quantiles of new rows' targets."""

import io
from contextlib import redirect_stdout

import numpy as np
from scipy import stats
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler


def encoder():
    return make_column_transformer(
        (StandardScaler(), make_column_selector(dtype_include="number")),
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), make_column_selector(dtype_exclude="number")),
    )


def sklearn_gp(inputs, restarts):
    kernel = kernels.ConstantKernel() * kernels.RBF(np.ones(inputs)) + kernels.WhiteKernel(0.1)
    model = GaussianProcessRegressor(kernel, normalize_y=True, n_restarts_optimizer=restarts, random_state=0)
    return make_pipeline(StandardScaler(), model)


def gp_normals(X, y, new):
    return stats.norm(*sklearn_gp(X.shape[1], 5).fit(X, y).predict(new, return_std=True))


def gp_quantiles(X, y, new, levels):
    return gp_normals(X, y, new).ppf(levels[:, None]).T


def forest_quantiles(X, y, new, levels):
    from quantile_forest import RandomForestQuantileRegressor

    forest = RandomForestQuantileRegressor(500, min_samples_leaf=3, max_samples_leaf=None, random_state=0)
    return forest.fit(X, y).predict(new, quantiles=list(levels))


def ngboost_quantiles(X, y, new, levels):
    """Stopped early on a fifth of the rows, since it otherwise learns far too narrow intervals."""
    from ngboost import NGBRegressor

    model = NGBRegressor(
        n_estimators=1000, early_stopping_rounds=30, validation_fraction=0.2, verbose=False, random_state=0
    )
    with redirect_stdout(io.StringIO()):  # it talks about its validation set
        model.fit(X, y)
    found = model.pred_dist(new, max_iter=model.best_val_loss_itr + 1).params
    return stats.norm.ppf(levels, found["loc"][:, None], found["scale"][:, None])


PEERS = {"scikit-learn's GP": gp_quantiles, "quantile forest": forest_quantiles, "NGBoost": ngboost_quantiles}

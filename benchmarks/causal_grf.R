# grf's side of benchmarks.causal:  Rscript causal_grf.R FOLDER N_TREES N_THREADS
arguments <- commandArgs(trailingOnly = TRUE)
path <- function(name) file.path(arguments[1], name)
n_threads <- as.integer(arguments[3])
train <- read.csv(path("train.csv"))
X_test <- as.matrix(read.csv(path("test.csv")))
X <- as.matrix(train[colnames(X_test)])
invisible(loadNamespace("grf"))

seconds <- system.time(
  forest <- grf::causal_forest(
    X, train$y, train$treatment, clusters = train$group,
    num.trees = as.integer(arguments[2]), num.threads = n_threads, seed = 0
  )
)[["elapsed"]]
found <- predict(forest, X_test, estimate.variance = TRUE, num.threads = n_threads)
margin <- qnorm(0.975) * sqrt(found$variance.estimates)
effect <- found$predictions
result <- data.frame(effect, low = effect - margin, high = effect + margin, seconds)
write.csv(result, path("result.csv"), row.names = FALSE)

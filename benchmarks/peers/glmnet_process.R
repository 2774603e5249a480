# Answers the requests of external.py with glmnet, timing the call alone.
suppressMessages(library(glmnet))
glmnet.control(fdev = 0, devmax = 1) # no early exit from the path

load_problem <- function(folder) {
  read <- function(name) {
    file <- file.path(folder, name)
    readBin(file, "double", file.size(file) / 8)
  }
  y <- read("y")
  X <- if (file.exists(file.path(folder, "X"))) {
    matrix(read("X"), length(y))
  } else {
    Matrix::sparseMatrix(
      i = read("indices"), p = read("indptr"), x = read("data"), index1 = FALSE,
      dims = c(length(y), length(read("groups")))
    )
  }
  list(X = X, y = y, values = read("values"), model = readLines(file.path(folder, "model")))
}

solve <- function(problem, setting) {
  if (!is.na(setting["folds"])) {
    return(cv.glmnet(problem$X, problem$y,
      lambda = problem$values, nfolds = as.integer(setting["folds"])
    )$glmnet.fit)
  }
  tuned <- if (is.na(setting["thresh"])) list() else list(
    thresh = as.numeric(setting["thresh"]), type.gaussian = setting[["method"]], maxit = 1e8
  )
  # X goes by name, or glmnet would store a copy of it in the record of its call.
  do.call(glmnet, c(tuned, list(
    x = quote(problem$X), y = quote(problem$y), lambda = problem$values, standardize = FALSE,
    family = switch(problem$model, logistic = "binomial", Poisson = "poisson", "gaussian"),
    alpha = if (problem$model == "elastic net") 0.5 else 1
  )))
}

requests <- file("stdin", "r")
loaded <- ""
while (length(line <- readLines(requests, 1))) {
  words <- strsplit(line, "\t")[[1]]
  folder <- words[1]
  setting <- setNames(sub(".*=", "", words[-1]), sub("=.*", "", words[-1]))
  if (folder != loaded) problem <- load_problem(folder)
  loaded <- folder

  cpu <- sum(proc.time()[1:2])
  start <- Sys.time()
  fit <- suppressWarnings(solve(problem, setting))
  seconds <- as.numeric(Sys.time() - start, units = "secs")
  cpu <- sum(proc.time()[1:2]) - cpu

  beta <- as(fit$beta, "TsparseMatrix")
  writeBin(as.double(c(beta@j, beta@i, beta@x)), file.path(folder, "coefs"))
  writeBin(as.double(fit$a0), file.path(folder, "intercepts"))
  cat(seconds, cpu, "\n")
  flush(stdout())
}

# Runs a script one statement at a time, and writes down what `lmpy port` needs to translate it.
#
# The folder in LMPY_PORT holds the script and the names of the functions that lmpy has. Into it go:
#   statements.json   each statement, ended by a NUL byte: its syntax tree, its values' classes and the options in force
#   printed.txt       all that the script printed
#   reached           a byte for each line of the script that has been reached
#   1.rds, 2.rds ...  the data that the model calls saw
#
# This code has an environment of its own, so the script can neither see it nor mask what it calls.
local(envir = new.env(parent = baseenv()), {
  folder <- Sys.getenv("LMPY_PORT")
  path <- function(name) file.path(folder, name)
  if (!l10n_info()[["UTF-8"]]) suppressWarnings(Sys.setlocale("LC_CTYPE", "C.UTF-8"))
  lines_of <- function(name) readLines(path(name), encoding = "UTF-8")
  known_functions <- lines_of("known.txt")
  data_functions <- lines_of("take_data.txt")
  transparent <- lines_of("transparent.txt")
  may_fail <- as.integer(lines_of("may_fail.txt"))
  global <- globalenv()

  # ---- JSON ----

  json_text <- function(x) {
    x <- iconv(enc2utf8(x), "UTF-8", "UTF-8", sub = "byte")
    paste0('"', gsub('(["\\\\])', "\\\\\\1", x), '"')
  }

  # A vector of one element is written bare, unless it is inside I().
  json <- function(x) {
    if (is.null(x)) return("null")
    if (is.list(x)) {
      items <- vapply(x, json, "")
      if (is.null(names(x)) || !length(x)) return(paste0("[", paste(items, collapse = ","), "]"))
      return(paste0("{", paste0(json_text(names(x)), ":", items, collapse = ","), "}"))
    }
    items <- switch(typeof(x),
      character = json_text(x),
      logical = tolower(x),
      sub("Inf", "Infinity", sprintf("%.17g", as.double(x)))
    )[seq_along(x)]
    items[is.na(x)] <- "null"
    if (length(x) == 1 && !inherits(x, "AsIs")) items else paste0("[", paste(items, collapse = ","), "]")
  }

  listed <- function(x) if (!is.null(x)) I(as.vector(x))

  # ---- Values ----

  code_of <- function(expr) {
    exact <- c("keepNA", "niceNames", "showAttributes")
    paste(trimws(deparse(expr, width.cutoff = 500, backtick = TRUE, control = exact)), collapse = " ")
  }

  is_column <- function(x) is.atomic(x) && !is.null(x) && length(dim(x)) < 2 && !is.complex(x) && !is.raw(x)

  bare_column <- function(x) {
    if (is.factor(x) || inherits(x, c("Date", "POSIXct"))) return(unname(x))
    as.vector(unclass(x))
  }

  # A vector, matrix or frame as a plain data frame; NULL for anything else. A frame's matrix columns are left out.
  plain_frame <- function(x) {
    if (is.data.frame(x)) {
      columns <- Filter(is_column, as.list(x))
      rows <- if (.row_names_info(x) > 0) row.names(x)
    } else if (is_column(x)) {
      columns <- list(value = x)
      rows <- names(x)
    } else if (is.matrix(x) && is.atomic(x)) {
      columns <- lapply(seq_len(ncol(x)), function(j) unclass(x)[, j])
      names(columns) <- if (is.null(colnames(x))) seq_along(columns) else colnames(x)
      rows <- rownames(x)
    } else {
      return(NULL)
    }
    count <- if (is.data.frame(x)) .row_names_info(x, 2) else NROW(x)
    if (!length(columns)) columns <- list(`(row)` = seq_len(count))
    if (is.null(rows) || anyDuplicated(rows) || anyNA(rows) || identical(rows, as.character(seq_len(count)))) {
      rows <- .set_row_names(count)
    }
    structure(lapply(columns, bare_column), class = "data.frame", row.names = rows)
  }

  # The number of the file that holds the frame. Code that gives the same frame again gets the same file.
  last_saved <- new.env()
  files <- 0
  file_of <- function(frame, code) {
    key <- substr(code, 1, 1000)
    if (!identical(last_saved[[key]]$frame, frame)) {
      files <<- files + 1
      saveRDS(frame, path(paste0(files, ".rds")), compress = FALSE)
      last_saved[[key]] <- list(frame = frame, file = files)
    }
    last_saved[[key]]$file
  }

  # The classes of a value, and the value itself if it is small enough to be written as a Python literal.
  small_value <- function(x, depth = 0) {
    about <- list(classes = listed(if (isS4(x)) methods::is(x) else .class2(x)))
    if (inherits(x, "formula")) {
      # Terms that keep their order are more than their text says.
      if (!is.unsorted(attr(x, "order"))) about$text <- code_of(as.call(as.list(x)))
    } else if (inherits(x, "family")) {
      about$text <- sprintf("%s(link = %s)", x$family, code_of(x$link))
    } else if (is.function(x)) {
      codings <- grep("^contr[.]", getNamespaceExports("stats"), value = TRUE)
      about$text <- Find(function(name) identical(x, getExportedValue("stats", name)), codings)
    } else if (is.atomic(x) && !is.null(x) && !is.complex(x) && !is.raw(x)) {
      about$shape <- listed(if (is.null(dim(x))) length(x) else dim(x))
      if (length(x) <= 200 && !inherits(x, c("Date", "POSIXt", "difftime"))) {
        about$items <- listed(if (is.factor(x)) as.character(x) else unclass(x))
        about$names <- listed(if (is.matrix(x)) colnames(x) else names(x))
      }
    } else if (is.list(x) && (!is.object(x) || is.data.frame(x) && nrow(x) <= 30) && length(x) <= 30 && depth < 2) {
      about$entries <- unname(lapply(x, small_value, depth + 1))
      about$names <- listed(names(x))
    }
    about
  }

  described_value <- function(x, code) {
    about <- small_value(x)
    if (!is.null(frame <- plain_frame(x))) {
      about$file <- file_of(frame, code)
      about$columns <- listed(names(frame))
      about$shape <- listed(if (is.null(dim(x))) length(x) else dim(x))
    }
    about
  }

  # ---- Syntax trees ----

  # The value in a list, or NULL if there is an error. Nothing is shown, and no random numbers are used up.
  quietly <- function(code) {
    seed <- global$.Random.seed
    on.exit(if (!is.null(seed)) global$.Random.seed <- seed)
    value <- NULL
    text <- utils::capture.output(
      value <- tryCatch(suppressMessages(suppressWarnings(list(code))), error = function(error) NULL)
    )
    if (!is.null(value)) structure(value, printed = text)
  }
  value_of <- function(expr, scope) quietly(eval(expr, new.env(parent = scope)))

  print_of <- function(value) {
    # A tibble hides rows, columns and digits, which would then go unproven.
    if (inherits(value, "tbl_df")) value <- as.data.frame(value)
    # lmpy prints no decimal commas.
    former <- options(OutDec = ".")
    on.exit(options(former))
    text <- attr(quietly(eval(quote(base::print(x)), list(x = value), global)), "printed")
    paste0(text, "\n", collapse = "")
  }

  function_name <- function(expr) {
    if (!is.call(expr)) return("")
    head <- expr[[1]]
    if (is.call(head) && function_name(head) %in% c("::", ":::")) head <- head[[3]]
    if (is.symbol(head)) as.character(head) else ""
  }

  is_empty <- function(expr) is.symbol(expr) && !nzchar(as.character(expr))
  arguments_of <- function(expr) Filter(Negate(is_empty), as.list(expr)[-1])

  # The names that code looks up, which leaves out the `b` of `a$b`.
  variables_in <- function(expr) {
    if (is.symbol(expr)) return(as.character(expr))
    if (!is.call(expr) || function_name(expr) %in% c("::", ":::")) return(character())
    parts <- arguments_of(expr)
    if (function_name(expr) %in% c("$", "@")) parts <- parts[1]
    if (function_name(expr) %in% c("<-", "=") && is.symbol(expr[[2]])) parts <- parts[2]
    unique(as.character(unlist(lapply(parts, variables_in))))
  }

  # magrittr's pipes as nested calls, as R's parser makes of its own pipe.
  without_pipes <- function(expr) {
    if (!is.call(expr) || function_name(expr) %in% c("~", "function")) return(expr)
    for (i in seq_along(expr)[-1]) if (is.call(expr[[i]])) expr[[i]] <- without_pipes(expr[[i]])
    if (function_name(expr) == "%$%") return(call("with", expr[[2]], expr[[3]]))
    if (function_name(expr) != "%>%") return(expr)
    step <- expr[[3]]
    if (!is.call(step) || function_name(step) == "::") step <- as.call(list(step))
    parts <- as.list(step)
    is_dot <- vapply(parts, identical, NA, quote(.))
    if (any(is_dot)) parts[is_dot] <- list(expr[[2]]) else parts <- append(parts, list(expr[[2]]), 1)
    as.call(parts)
  }

  # The variables that hold a model, or something that came from one.
  from_models <- character()
  involves_model <- function(expr) any(all.names(expr) %in% data_functions) || any(all.vars(expr) %in% from_models)

  # Whether a call may be translated. Others are never evaluated here, as they may be slow or write files.
  is_candidate <- function(expr) {
    name <- function_name(expr)
    if (!is.call(expr) || name %in% data_functions || !involves_model(expr)) return(TRUE)
    arguments <- arguments_of(expr)
    if (name %in% c("<-", "=", "with")) return(is_candidate(arguments[[length(arguments)]]))
    name %in% c(known_functions, transparent) && is_candidate(arguments[[1]])
  }

  package_of <- function(fun) {
    if (is.primitive(fun)) return("base")
    if (methods::is(fun, "standardGeneric")) return(as.vector(fun@package))
    environmentName(topenv(environment(fun)))
  }

  function_of <- function(head, scope) {
    if (is.symbol(head)) get0(as.character(head), scope, mode = "function") else value_of(head, scope)[[1]]
  }

  # The method that R will run, as its parameters decide what the arguments mean.
  method_of <- function(fun, expr, scope) {
    # These two pass all their arguments on.
    if (identical(fun, stats::manova)) return(stats::aov)
    if (function_name(expr) == "pcr" && package_of(fun) == "pls") return(pls::mvr)
    matched <- quietly(arguments_of(match.call(fun, expr, envir = scope)))[[1]]
    if (!length(matched) || !"UseMethod" %in% all.names(body(fun)) && !isS4(fun)) return(fun)
    classes <- .class2(argument_value(matched[[1]], scope)[[1]])
    # emmeans' methods for a list pass their arguments on to those for its elements.
    for (class in c(sub("^emm_list$", "emmGrid", classes), "default")) {
      method <- quietly(utils::getS3method(function_name(expr), class, TRUE, environment(fun)))[[1]]
      if (!is.null(method)) return(method)
    }
    fun
  }

  # Each piece of a statement is evaluated here at most once.
  evaluated <- list()
  argument_value <- function(expr, scope) {
    for (each in evaluated) if (identical(each$expr, expr) && identical(each$scope, scope)) return(each$value)
    value <- value_of(expr, scope)
    evaluated[[length(evaluated) + 1]] <<- list(expr = expr, scope = scope, value = value)
    value
  }

  # The frame that a name is a column of, through with() or attach().
  attached <- list()
  owner_of <- function(name, scope) {
    while (!identical(scope, emptyenv()) && !exists(name, scope, inherits = FALSE)) scope <- parent.env(scope)
    if (!is.null(attr(scope, "frame"))) attr(scope, "frame") else attached[[c(attr(scope, "name"), "")[1]]]
  }

  # R takes seconds to print 100,000 numbers. So of a long value within a statement, only this many rows are printed.
  most_printed <- 5000

  # A node of the syntax tree. `wanted` says whether its value is needed, as for an argument of a model call.
  describe <- function(expr, scope, wanted = FALSE, is_root = FALSE) {
    name <- if (is.symbol(expr)) as.character(expr) else function_name(expr)
    kind <- if (is.symbol(expr)) "name" else if (is.call(expr)) "call" else "constant"
    node <- list(kind = kind, name = name, code = code_of(expr), uses = listed(variables_in(expr)))
    if (is_empty(expr)) return(node)
    is_known <- kind == "call" && name %in% known_functions && involves_model(expr) && is_candidate(expr)
    is_drawing <- kind == "call" && grepl("plot", name, ignore.case = TRUE)
    if ((wanted || is_known) && !is_root && !is_drawing && !is.null(value <- argument_value(expr, scope))) {
      node$value <- described_value(value[[1]], node$code)
      if (is.function(value[[1]])) node$package <- package_of(value[[1]])
      if (is_known && !inherits(value[[1]], c("ggplot", "trellis"))) {
        is_long <- !is.null(node$value$file) && NROW(value[[1]]) > most_printed
        if (is_long) node$printed_rows <- most_printed
        node$printed <- print_of(if (is_long) utils::head(value[[1]], most_printed) else value[[1]])
      }
    }
    if (kind == "name") node$frame <- owner_of(name, scope)
    if (kind != "call") return(node)
    fun <- function_of(expr[[1]], scope)
    if (is.function(fun)) node$package <- package_of(fun)
    if (name %in% c("~", "function", "for", "while", "repeat", "if", "{", "quote")) return(node)
    is_field <- wanted && name %in% c("$", "[[")
    is_assignment <- is_root && name %in% c("<-", "=")
    if (!involves_model(expr) && !is_field && !is_assignment) return(node)
    c(node, call_details(expr, fun, scope, is_known, wanted, is_root))
  }

  named_nodes <- function(arguments, describe_one) {
    labels <- if (is.null(names(arguments))) character(length(arguments)) else names(arguments)
    lapply(seq_along(arguments), function(i) c(describe_one(arguments[[i]], labels[i]), label = labels[i]))
  }

  call_details <- function(expr, fun, scope, is_known, wanted, is_root) {
    name <- function_name(expr)
    if (name %in% c("<-", "=", "(")) {
      inner <- expr[[length(expr)]]
      sets_part <- name != "(" && is.call(expr[[2]])
      details <- list(arguments = list(describe(inner, scope, wanted, is_root && !sets_part)))
      if (name != "(" && !sets_part) {
        details$target <- as.character(expr[[2]])
        if (!is_root && is_candidate(inner)) assign(details$target, argument_value(inner, scope)[[1]], scope)
      }
      return(details)
    }
    if (name == "$" && is_candidate(expr)) {
      fields <- names(argument_value(expr[[2]], scope)[[1]])
      typed <- as.character(expr[[3]])
      field <- if (is.na(pmatch(typed, fields))) typed else fields[pmatch(typed, fields)]
      return(list(arguments = list(describe(expr[[2]], scope, TRUE)), field_name = field))
    }
    if (name == "[[" && length(expr) == 3 && is_candidate(expr)) {
      owner <- argument_value(expr[[2]], scope)[[1]]
      index <- argument_value(expr[[3]], scope)[[1]]
      field <- if (is.numeric(index) && !is.null(names(owner))) names(owner)[index] else as.character(index)
      if (is.list(owner) && length(field) == 1) {
        return(list(arguments = list(describe(expr[[2]], scope, TRUE)), field_name = field))
      }
    }
    if (name == "with" && length(expr) == 3 && is.data.frame(frame <- argument_value(expr[[2]], scope)[[1]])) {
      inside <- list2env(as.list(frame), parent = scope)
      attr(inside, "frame") <- describe(expr[[2]], scope, TRUE)
      return(list(arguments = list(describe(expr[[3]], inside, wanted, is_root))))
    }
    if (!is_known || !is.function(fun)) {
      describe_one <- function(each, label) describe(each, scope, !is.call(each) && name %in% transparent)
      return(list(arguments = named_nodes(as.list(expr)[-1], describe_one)))
    }
    model_call(expr, fun, scope)
  }

  # The arguments under their full names, and the variables that the formulas among them name.
  model_call <- function(expr, fun, scope) {
    method <- if (is.primitive(fun)) fun else method_of(fun, expr, scope)
    matched <- quietly(match.call(method, expr, envir = scope))[[1]]
    arguments <- as.list(if (is.null(matched)) expr else matched)[-1]
    values <- Map(
      function(each, label) if (!is_empty(each) && !label %in% in_frame) argument_value(each, scope)[[1]],
      arguments, if (is.null(names(arguments))) rep("", length(arguments)) else names(arguments)
    )
    details <- list(method_package = package_of(method))
    details$arguments <- named_nodes(arguments, function(each, label) {
      node <- describe(each, scope, TRUE)
      if (label == "data" && !is.data.frame(values[["data"]]) && !is.null(values[["data"]])) {
        frame <- quietly(as.data.frame(values[["data"]]))[[1]]
        if (!is.null(frame)) node$value <- described_value(frame, node$code)
      }
      node
    })
    data <- values[["data"]]
    pieces <- c(values, unlist(unname(Filter(function(each) is.list(each) && !is.object(each), values)), FALSE))
    formulas <- Filter(function(each) inherits(each, "formula"), pieces)
    code <- c(formulas, arguments[names(arguments) %in% in_frame])
    columns <- if (is.list(data)) names(Filter(is_column, as.list(data))) else colnames(data)
    inside <- if (is.data.frame(data)) list2env(Filter(is.matrix, as.list(data)), parent = scope) else scope
    others <- setdiff(unlist(lapply(code, variables_in)), c(columns, "."))
    others <- Filter(function(each) !is.null(value <- get0(each, inside)) && !is.function(value), others)
    details$variables <- lapply(others, function(each) describe(as.symbol(each), inside, TRUE))
    called <- setdiff(unlist(lapply(code, all.names)), unlist(lapply(code, all.vars)))
    is_own <- function(each) exists(each, global, mode = "function", inherits = FALSE)
    details$own_functions <- listed(Filter(is_own, called))
    if (function_name(expr) == "update" && !is.null(quietly(stats::getCall(values[[1]]))[[1]])) {
      expr$evaluate <- FALSE
      refit <- value_of(expr, scope)[[1]]
      if (is.call(refit)) details$refit <- describe(refit, scope, is_root = TRUE)
    }
    details
  }

  # The arguments that a model evaluates among the columns of its data.
  in_frame <- c("subset", "weights", "offset")

  # ---- Statements ----

  current_options <- function() {
    list(
      digits = getOption("digits"), width = getOption("width"), scipen = getOption("scipen"),
      show_signif_stars = isTRUE(getOption("show.signif.stars")),
      contrasts = listed(as.character(getOption("contrasts"))),
      collation = if (sort(c("a", "B"))[1] == "B") "C" else "icu",
      emmeans = listed(names(getOption("emmeans"))), lmer_df = getOption("emmeans")[["lmer.df"]],
      na_action = if (is.character(getOption("na.action"))) getOption("na.action") else "a function"
    )
  }

  files_named_in <- function(expr) {
    if (is.call(expr) && function_name(expr) %in% c("file.path", "here", "paste0")) expr <- value_of(expr, global)[[1]]
    if (is.symbol(expr) && !is_empty(expr)) expr <- get0(as.character(expr), global, inherits = FALSE)
    if (is.call(expr)) return(if (function_name(expr) != "function") unlist(lapply(arguments_of(expr), files_named_in)))
    is_file <- is.character(expr) && length(expr) == 1 && isTRUE(quietly(utils::file_test("-f", expr))[[1]])
    if (is_file) normalizePath(expr)
  }

  global_values <- function() mget(setdiff(ls(global, all.names = TRUE), ".Random.seed"), global)

  # Whether calls are nested more than `levels` deep. A formula counts as one, since it is passed on as text.
  is_deeper <- function(expr, levels) {
    if (!is.call(expr) || function_name(expr) == "~") return(FALSE)
    levels == 0 || any(vapply(arguments_of(expr), is_deeper, NA, levels - 1))
  }

  # Describing a call evaluates its arguments. Whatever that changed is put back before the statement runs.
  tree_of <- function(expr, before) {
    on.exit(list2env(before, global))
    evaluated <<- list()
    # Python could not walk such a tree.
    if (is_deeper(expr, 60)) return(list(kind = "call", code = code_of(expr), uses = listed(variables_in(expr))))
    describe(without_pipes(expr), new.env(parent = global), is_root = TRUE)
  }

  # Where the script's output has got to. A script may have closed the file, with sink() or closeAllConnections().
  printed_bytes <- function() {
    if (sink.number() == 0) sink(file(path("printed.txt"), "ab"))
    flush(stdout())
    file.size(path("printed.txt"))
  }

  run <- function(expr) {
    before <- global_values()
    record <- list(options = current_options())
    record$tree <- tryCatch(tree_of(expr, before), error = function(error) list(kind = "call", name = "", code = ""))
    if (any(grepl("^(read|load|import|fread)", all.names(expr)))) record$files <- listed(files_named_in(expr))
    start <- middle <- printed_bytes()
    result <- tryCatch(
      {
        result <- withVisible(eval(expr, global))
        middle <- printed_bytes()
        if (result$visible) eval(quote(base::print(x)), list(x = result$value), global)
        result
      },
      error = function(error) list(error = conditionMessage(error))
    )
    record$output <- listed(c(start, middle, printed_bytes()))
    record$error <- result[["error"]]
    record$visible <- isTRUE(result$visible)
    record$value <- small_value(result$value, depth = 2)
    after <- global_values()
    is_changed <- function(name) !name %in% names(before) || !identical(before[[name]], after[[name]])
    changed <- Filter(is_changed, names(after))
    record$changed <- listed(changed)
    record$is_model <- is.null(plain_frame(result$value)) && !is.null(quietly(stats::getCall(result$value))[[1]])
    record$involves_model <- involves_model(expr) || record$is_model
    from_models <<- if (record$involves_model) union(from_models, changed) else setdiff(from_models, changed)
    # The proof of a search needs the model that it ended with. And a script's own sink() hides what is printed,
    # as a decimal comma garbles it.
    has_trace <- middle > start && !record$visible
    is_unreadable <- sink.number() > 1 || getOption("OutDec") != "."
    if (record$involves_model && (has_trace && record$is_model || record$visible && is_unreadable)) {
      record$value_printed <- print_of(result$value)
    }
    is_table <- is.data.frame(result$value) && inherits(result$value, c("anova", "Anova", "tbl_df", "summary_emm"))
    if (record$involves_model && is_table && (record$visible || function_name(expr) == "print")) {
      record$table_printed <- print_of(structure(result$value, class = "data.frame"))
    }
    if (function_name(expr) == "attach") {
      attached[[search()[2]]] <<- describe(expr[[2]], new.env(parent = global), TRUE)
    }
    record
  }

  write_record <- function(record) {
    connection <- file(path("statements.json"), "ab")
    on.exit(close(connection))
    writeBin(c(charToRaw(json(record)), as.raw(0)), connection)
  }

  # As in Rscript, the statements before a syntax error still run.
  script <- lines_of("script.R")
  parsed <- function(count) {
    tryCatch(parse(text = script[seq_len(count)], keep.source = TRUE, encoding = "UTF-8"), error = identity)
  }
  statements <- parsed(length(script))
  syntax_error <- NULL
  if (inherits(statements, "error")) {
    message <- conditionMessage(statements)
    place <- regmatches(message, regexec("(?:<text>|<input>):([0-9]+)", message))[[1]][2]
    count <- min(as.integer(place), length(script), na.rm = TRUE)
    syntax_error <- list(error = sub("^<text>:[0-9:]+ ", "", message), lines = listed(c(count, count)))
    while (inherits(statements <- parsed(count), "error")) count <- count - 1
  }

  options(device = function(...) grDevices::pdf(NULL))
  for (i in seq_along(statements)) {
    place <- attr(statements, "srcref")[[i]]
    cat(strrep(".", place[7] - sum(file.size(path("reached")), na.rm = TRUE)), file = path("reached"), append = TRUE)
    record <- run(statements[[i]])
    record$lines <- listed(place[c(7, 8)])
    record$source <- paste(as.character(place), collapse = "\n")
    write_record(record)
    if (!is.null(record$error) && !place[7] %in% may_fail) break
  }
  if (!is.null(syntax_error) && (!length(statements) || is.null(record$error))) write_record(syntax_error)
})

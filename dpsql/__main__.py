from dpsql.cli.main import main

raise SystemExit(main())

from npnsym.cli import main

raise SystemExit(main())

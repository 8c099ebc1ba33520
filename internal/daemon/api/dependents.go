package api

import (
	"context"

	"github.com/mcpsonde/mcpsonde/internal/app/tokens"
	"github.com/mcpsonde/mcpsonde/internal/daemon/access"
	"github.com/mcpsonde/mcpsonde/internal/ledger"
)

type dependentsQuery struct {
	Package string `query:"package" required:"true" maxLength:"4096" doc:"npm:NAME or pypi:NAME, with @RANGE if you like"`
}

func (a *api) dependents(ctx context.Context, in *dependentsQuery) (ledger.Dependents, error) {
	return a.service.Dependents(ctx, in.Package, access.CallerOf(ctx).Role.Includes(tokens.RoleDecide))
}
